about: A provider adds a tag to a list that the custom resource's own schema keys.
source: https://github.com/crossplane-contrib/provider-aws/issues/2220
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: buckets.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Bucket, plural: buckets}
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
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [key]
                    items:
                      type: object
                      required: [key]
                      properties:
                        key: {type: string}
                        value: {type: string}
  ---
  apiVersion: cases.example/v1
  kind: Bucket
  metadata: {name: one}
  spec:
    tags:
      - {key: team, value: tills}
change:
  - [patch, bucket/one, --type=json, --field-manager=provider, -p, '[{"op":"add","path":"/spec/tags/0","value":{"key":"made-by","value":"p"}}]']
expect: in-sync
corrected:
  get: [bucket/one, -o, "jsonpath={.spec.tags[*].key}"]
  equals: "made-by team"
