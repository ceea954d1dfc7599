about: A canary plugin appends a near copy of a nameless rule, in a list whose entries the schema also defaults.
source: https://github.com/argoproj-labs/rollouts-plugin-trafficrouter-gatewayapi/issues/208
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: byways.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Byway, plural: byways}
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
                    items:
                      type: object
                      properties:
                        prefix: {type: string, default: /}
                        header: {type: string}
                        backends:
                          type: array
                          items:
                            type: object
                            properties:
                              name: {type: string}
                              weight: {type: integer, default: 1}
  ---
  apiVersion: cases.example/v1
  kind: Byway
  metadata: {name: one}
  spec:
    rules:
      - backends: [{name: till}, {name: till-next}]
change:
  - [patch, byway/one, --type=json, --field-manager=gateway-plugin, -p, '[{"op":"add","path":"/spec/rules/-","value":{"header":"x-trial","backends":[{"name":"till-next"}]}}]']
expect: in-sync
corrected:
  get: [byway/one, -o, "jsonpath={.spec.rules[*].backends[*].name}"]
  equals: "till till-next till-next"
