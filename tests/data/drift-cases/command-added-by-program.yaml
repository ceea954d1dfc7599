about: A command that Git does not declare overrides the image's, so it is drift even under an unknown tool name.
source: https://github.com/helm/helm/issues/9547
manifest: |
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: idle}
  spec:
    replicas: 0
    selector:
      matchLabels: {app: idle}
    template:
      metadata:
        labels: {app: idle}
      spec:
        containers:
          - name: app
            image: registry.example/app:1.0
change:
  - [patch, deployment/idle, --type=json, --field-manager=some-program, -p, '[{"op":"add","path":"/spec/template/spec/containers/0/command","value":["sleep","1h"]}]']
expect: drifted
mentions: [command, sleep]
corrected:
  get: [deployment/idle, -o, "jsonpath={.spec.template.spec.containers[0].command}"]
  equals: ""
