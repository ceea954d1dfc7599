about: The server drops a false inside an entry of a CRD's atomic versions.
source: https://github.com/strimzi/strimzi-kafka-operator/issues/12058
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: ledgers.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Ledger, plural: ledgers}
    versions:
      - name: v1
        served: true
        storage: true
        deprecated: false
        schema:
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
expect: in-sync
corrected:
  get: [crd/ledgers.cases.example, -o, "jsonpath={.spec.versions[0].deprecated}"]
  equals: ""
