about: A container that a controller adds stays.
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
  - [patch, deployment/web, --field-manager=injector, -p, '{"spec":{"template":{"spec":{"containers":[{"name":"side","image":"side:1"}]}}}}']
expect: in-sync
corrected:
  get: [deployment/web, -o, "jsonpath={.spec.template.spec.containers[*].name}"]
  equals: "side app"
