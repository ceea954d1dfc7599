about: A default that was changed by hand comes back.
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
  - [patch, deployment/web, -p, '{"spec":{"template":{"spec":{"terminationGracePeriodSeconds":5}}}}']
expect: drifted
mentions: [terminationGracePeriodSeconds]
corrected:
  get: [deployment/web, -o, "jsonpath={.spec.template.spec.terminationGracePeriodSeconds}"]
  equals: "30"
