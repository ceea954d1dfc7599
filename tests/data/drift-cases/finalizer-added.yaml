about: A finalizer is never drift, whoever adds it.
manifest: |
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers:
          - {name: app, image: "app:1"}
change:
  - [patch, deployment/web, -p, '{"metadata":{"finalizers":["example.com/keep"]}}']
expect: in-sync
corrected:
  get: [deployment/web, -o, "jsonpath={.metadata.finalizers[0]}"]
  equals: "example.com/keep"
