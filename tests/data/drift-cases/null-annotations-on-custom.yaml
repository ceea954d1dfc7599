about: A chart prints null for the annotations of a custom resource, where Mooring's own marks go too.
source: https://github.com/traefik/traefik-helm-chart/issues/1019
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: doorways.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Doorway, plural: doorways}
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
                x-kubernetes-preserve-unknown-fields: true
  ---
  apiVersion: cases.example/v1
  kind: Doorway
  metadata:
    name: one
    annotations:
  spec:
    entry: web
expect: in-sync
corrected:
  get: [doorway/one, -o, "jsonpath={.spec.entry}"]
  equals: "web"
