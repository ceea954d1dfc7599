about: The server drops an empty properties map deep in a CRD's schema.
source: https://github.com/strimzi/strimzi-kafka-operator/issues/13074
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: quires.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Quire, plural: quires}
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
                  extras:
                    type: object
                    properties: {}
expect: in-sync
corrected:
  get: [crd/quires.cases.example, -o, "jsonpath={.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.extras}"]
  equals: "{\"type\":\"object\"}"
