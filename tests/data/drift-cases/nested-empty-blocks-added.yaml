about: A typed write leaves maps of empty maps in each entry of an atomic list.
source: https://github.com/kyverno/kyverno/issues/5738
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: statutes.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Statute, plural: statutes}
    versions:
      - name: v1
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                properties:
                  checks:
                    type: array
                    items: {type: object, x-kubernetes-preserve-unknown-fields: true}
  ---
  apiVersion: cases.example/v1
  kind: Statute
  metadata: {name: one}
  spec:
    checks:
      - {name: owner, require: {label: owner}}
      - {name: tier, require: {label: tier}}
change:
  - [patch, statute/one, --type=json, --field-manager=policy-engine, -p, '[{"op":"add","path":"/spec/checks/0/skip","value":{"objects":{}}},{"op":"add","path":"/spec/checks/1/copy","value":{"from":{},"many":{}}}]']
expect: in-sync
corrected:
  get: [statute/one, -o, "jsonpath={.spec.checks[0].skip}"]
  equals: "{\"objects\":{}}"
