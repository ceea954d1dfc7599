about: A plain apply would give a probe with two handlers, also when a controller made the change.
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
          - {name: app, image: "app:1", readinessProbe: {httpGet: {port: 80}}}
change:
  - [patch, deployment/web, --field-manager=tuner, --type=json, -p, '[{"op":"replace","path":"/spec/template/spec/containers/0/readinessProbe","value":{"tcpSocket":{"port":80}}}]']
expect: drifted
mentions: [tcpSocket]
corrected:
  get: [deployment/web, -o, "jsonpath={.spec.template.spec.containers[0].readinessProbe.httpGet.port}"]
  equals: "80"
