about: A container added by hand goes with the defaults that the server gave it.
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
  - [patch, deployment/web, -p, '{"spec":{"template":{"spec":{"containers":[{"name":"side","image":"side:1"}]}}}}']
expect: drifted
mentions: [name=side]
corrected:
  get: [deployment/web, -o, "jsonpath={.spec.template.spec.containers[*].name}"]
  equals: "app"
