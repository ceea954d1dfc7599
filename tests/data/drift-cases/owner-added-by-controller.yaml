about: A controller adds an owner reference to an object from Git, without claiming to control it.
source: https://github.com/argoproj/argo-cd/issues/12210
manifest: |
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: owned}
  data: {size: small}
change:
  - [patch, configmap/owned, --type=merge, --field-manager=cluster-manager, -p, '{"metadata":{"ownerReferences":[{"apiVersion":"unused.example/v1","kind":"Estate","name":"main","uid":"11111111-2222-4333-8444-555555555555"}]}}']
expect: in-sync
corrected:
  get: [configmap/owned, -o, "jsonpath={.metadata.ownerReferences[*].name}"]
  equals: "main"
