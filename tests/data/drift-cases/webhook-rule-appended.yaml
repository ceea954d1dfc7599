about: A webhook's own server registers one more rule at start-up.
source: https://github.com/aws/karpenter-provider-aws/pull/1932
manifest: |
  apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {name: rule-appended}
  webhooks:
    - name: rule-appended.cases.example
      admissionReviewVersions: [v1]
      sideEffects: None
      clientConfig:
        service: {namespace: case, name: absent}
      rules:
        - {apiGroups: [unused.example], apiVersions: [v1], operations: [CREATE], resources: [kites]}
change:
  - [patch, validatingwebhookconfiguration/rule-appended, --type=json, --field-manager=webhook, -p, '[{"op":"add","path":"/webhooks/0/rules/-","value":{"apiGroups":["unused.example"],"apiVersions":["v1"],"operations":["CREATE"],"resources":["reels"]}}]']
expect: in-sync
corrected:
  get: [validatingwebhookconfiguration/rule-appended, -o, "jsonpath={.webhooks[0].rules[*].resources[*]}"]
  equals: "kites reels"
