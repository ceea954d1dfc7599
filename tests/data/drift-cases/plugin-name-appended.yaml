about: Another operator registers itself in an atomic list of plain strings.
source: https://github.com/validatedpatterns/multicluster-devsecops/issues/54
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: portals.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Portal, plural: portals}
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
                  plugins: {type: array, items: {type: string}}
  ---
  apiVersion: cases.example/v1
  kind: Portal
  metadata: {name: one}
  spec:
    plugins: [storage]
change:
  - [patch, portal/one, --type=json, --field-manager=hub-operator, -p, '[{"op":"add","path":"/spec/plugins/-","value":"fleets"}]']
expect: in-sync
corrected:
  get: [portal/one, -o, "jsonpath={.spec.plugins[*]}"]
  equals: "storage fleets"
