about: A controller writes the quantities of a custom resource back in their short form, and a number as a string.
source: https://github.com/argoproj/argo-cd/pull/20929
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: kilns.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Kiln, plural: kilns}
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
                  limits:
                    type: object
                    additionalProperties: {x-kubernetes-int-or-string: true}
  ---
  apiVersion: cases.example/v1
  kind: Kiln
  metadata: {name: one}
  spec:
    limits: {cpu: 2000m, memory: 2048Mi, cards: 1}
change:
  - [patch, kiln/one, --type=merge, --field-manager=kiln-controller, -p, '{"spec":{"limits":{"cpu":"2","memory":"2Gi","cards":"1"}}}']
expect: in-sync
corrected:
  get: [kiln/one, -o, "jsonpath={.spec.limits.cpu} {.spec.limits.memory}"]
  equals: "2 2Gi"
