about: A policy engine pads Git's rule and appends one derived from it. The list is called rules, but is not RBAC.
source: https://github.com/kyverno/kyverno/issues/2234
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: bylaws.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Bylaw, plural: bylaws}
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
                  rules:
                    type: array
                    items: {type: object, x-kubernetes-preserve-unknown-fields: true}
  ---
  apiVersion: cases.example/v1
  kind: Bylaw
  metadata: {name: one}
  spec:
    rules:
      - {name: no-root, kinds: [Pod]}
change:
  - [patch, bylaw/one, --type=merge, --field-manager=policy-engine, -p, '{"spec":{"rules":[{"name":"no-root","kinds":["Pod"],"rewrite":{}},{"name":"derived-no-root","kinds":["Deployment"],"rewrite":{}}]}}']
expect: in-sync
corrected:
  get: [bylaw/one, -o, "jsonpath={.spec.rules[*].name}"]
  equals: "no-root derived-no-root"
