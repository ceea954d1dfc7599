about: A provider adds tags before, between and after Git's, in an atomic list of pairs with no name field.
source: https://github.com/crossplane-contrib/provider-aws/issues/1498
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: subnets.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Subnet, plural: subnets}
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
                  tags:
                    type: array
                    items: {type: object, x-kubernetes-preserve-unknown-fields: true}
  ---
  apiVersion: cases.example/v1
  kind: Subnet
  metadata: {name: one}
  spec:
    tags:
      - {key: Area, value: north}
      - {key: team, value: tills}
change:
  - [patch, subnet/one, --type=merge, --field-manager=provider, -p, '{"spec":{"tags":[{"key":"Agent","value":"p"},{"key":"Area","value":"north"},{"key":"made-by","value":"p"},{"key":"team","value":"tills"},{"key":"via","value":"p"}]}}']
expect: in-sync
corrected:
  get: [subnet/one, -o, "jsonpath={.spec.tags[*].key}"]
  equals: "Agent Area made-by team via"
