about: The server defaults scope inside a webhook's atomic rules, which must not cause a write on each sync.
source: https://github.com/argoproj/argo-cd/issues/17643
manifest: |
  apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata: {name: scope-defaulted}
  webhooks:
    - name: scope-defaulted.cases.example
      admissionReviewVersions: [v1]
      sideEffects: None
      clientConfig:
        service: {namespace: case, name: absent}
      rules:
        - {apiGroups: [unused.example], apiVersions: [v1], operations: [CREATE], resources: [kites]}
expect: in-sync
corrected:
  get: [mutatingwebhookconfiguration/scope-defaulted, -o, "jsonpath={.webhooks[0].rules[0].scope}"]
  equals: "*"
