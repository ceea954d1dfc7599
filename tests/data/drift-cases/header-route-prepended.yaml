about: A canary controller puts its route first in an atomic list, which moves Git's route to another position.
source: https://github.com/argoproj/argo-rollouts/issues/3773
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: lanes.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Lane, plural: lanes}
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
                  http:
                    type: array
                    items: {type: object, x-kubernetes-preserve-unknown-fields: true}
  ---
  apiVersion: cases.example/v1
  kind: Lane
  metadata: {name: one}
  spec:
    http:
      - name: main
        to: [{host: till, weight: 100}]
change:
  - [patch, lane/one, --type=json, --field-manager=rollouts-controller, -p, '[{"op":"add","path":"/spec/http/0","value":{"name":"testers","header":"x-trial","to":[{"host":"till-next","weight":100}]}}]']
expect: in-sync
corrected:
  get: [lane/one, -o, "jsonpath={.spec.http[*].name}"]
  equals: "testers main"
