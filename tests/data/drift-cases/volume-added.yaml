about: A volume and its mount can only go together.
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
  - [patch, deployment/web, -p, '{"spec":{"template":{"spec":{"volumes":[{"name":"x","emptyDir":{}}],"containers":[{"name":"app","volumeMounts":[{"name":"x","mountPath":"/x"}]}]}}}}']
expect: drifted
mentions: [volumes, volumeMounts]
corrected:
  get: [deployment/web, -o, "jsonpath={.spec.template.spec.volumes}"]
  equals: ""
