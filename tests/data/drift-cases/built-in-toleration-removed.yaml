about: A program removes a declared toleration whose key the control plane also uses. The shorter atomic list is no addition.
source: https://github.com/hashicorp/terraform-provider-kubernetes/issues/955
manifest: |
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: tolerant}
  spec:
    replicas: 0
    selector:
      matchLabels: {app: tolerant}
    template:
      metadata:
        labels: {app: tolerant}
      spec:
        tolerations:
          - {key: pool, operator: Exists}
          - {key: node.kubernetes.io/not-ready, operator: Exists}
        containers:
          - name: app
            image: registry.example/app:1.0
change:
  - [patch, deployment/tolerant, --type=json, --field-manager=some-program, -p, '[{"op":"remove","path":"/spec/template/spec/tolerations/1"}]']
expect: drifted
mentions: [tolerations]
corrected:
  get: [deployment/tolerant, -o, "jsonpath={.spec.template.spec.tolerations[*].key}"]
  equals: "pool node.kubernetes.io/not-ready"
