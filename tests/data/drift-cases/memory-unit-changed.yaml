about: A memory request is lowered in k9s by its unit alone, which is not another spelling of it.
source: https://github.com/helm/helm/issues/12021
manifest: |
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: hungry}
  spec:
    replicas: 0
    selector:
      matchLabels: {app: hungry}
    template:
      metadata:
        labels: {app: hungry}
      spec:
        containers:
          - name: app
            image: registry.example/app:1.0
            resources:
              requests: {memory: 3Gi}
change:
  - [patch, deployment/hungry, --type=json, --field-manager=k9s, -p, '[{"op":"replace","path":"/spec/template/spec/containers/0/resources/requests/memory","value":"3G"}]']
expect: drifted
mentions: [memory, k9s]
corrected:
  get: [deployment/hungry, -o, "jsonpath={.spec.template.spec.containers[0].resources.requests.memory}"]
  equals: "3Gi"
