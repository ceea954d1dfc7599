about: Pausing adds a field that stops every later commit from rolling out.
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
  - [rollout, pause, deployment/web]
expect: drifted
mentions: [paused]
corrected:
  get: [deployment/web, -o, "jsonpath={.spec.paused}"]
  equals: ""
