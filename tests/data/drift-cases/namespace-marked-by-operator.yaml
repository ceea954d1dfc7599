about: An operator labels and annotates a Namespace that Git declares, beside the name label from the server.
source: https://github.com/redhat-appstudio/infra-deployments/pull/13004
manifest: |
  apiVersion: v1
  kind: Namespace
  metadata:
    name: marked-by-operator
    labels: {team: tills}
change:
  - [patch, namespace/marked-by-operator, --type=merge, --field-manager=platform-operator, -p, '{"metadata":{"labels":{"platform.example/watched":"always"},"annotations":{"platform.example/ids":"5000/100"}}}']
expect: in-sync
corrected:
  get: [namespace/marked-by-operator, -o, "jsonpath={.metadata.labels.platform\\.example/watched}"]
  equals: "always"
