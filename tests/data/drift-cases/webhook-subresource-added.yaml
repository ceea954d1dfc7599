about: A webhook's server adds a subresource to a list of strings inside an entry of the atomic rules.
source: https://github.com/argoflow/argoflow-aws/issues/227
manifest: |
  apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata: {name: subresource-added}
  webhooks:
    - name: subresource-added.cases.example
      admissionReviewVersions: [v1]
      sideEffects: None
      clientConfig:
        service: {namespace: case, name: absent}
      rules:
        - {apiGroups: [unused.example], apiVersions: [v1], operations: [CREATE], resources: [kites]}
change:
  - [patch, mutatingwebhookconfiguration/subresource-added, --type=json, --field-manager=webhook, -p, '[{"op":"add","path":"/webhooks/0/rules/0/resources/-","value":"kites/status"}]']
expect: in-sync
corrected:
  get: [mutatingwebhookconfiguration/subresource-added, -o, "jsonpath={.webhooks[0].rules[0].resources[*]}"]
  equals: "kites kites/status"
