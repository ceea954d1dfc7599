about: A reloader appends a variable in a custom workload, where containers and env are both atomic lists.
source: https://github.com/argoproj/argo-cd/issues/6154
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: waves.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Wave, plural: waves}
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
  kind: Wave
  metadata: {name: one}
  spec:
    template:
      spec:
        containers:
          - name: app
            image: registry.example/app:1.0
            env:
              - {name: MODE, value: live}
change:
  - [patch, wave/one, --type=json, --field-manager=reloader, -p, '[{"op":"add","path":"/spec/template/spec/containers/0/env/-","value":{"name":"CONFIG_SUM","value":"ab12"}}]']
expect: in-sync
corrected:
  get: [wave/one, -o, "jsonpath={.spec.template.spec.containers[0].env[*].name}"]
  equals: "MODE CONFIG_SUM"
