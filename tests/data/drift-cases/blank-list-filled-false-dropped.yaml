about: In one write an operator fills an empty list of its resource, and drops a false and another empty list.
source: https://github.com/Dynatrace/dynatrace-oneagent-operator/issues/133
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: sensors.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Sensor, plural: sensors}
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
  kind: Sensor
  metadata: {name: one}
  spec:
    env: []
    insecure: false
    tolerations: []
    region: north
change:
  - [patch, sensor/one, --type=merge, --field-manager=sensor-operator, -p, '{"spec":{"env":[{"name":"SETUP_MODE","value":"auto"}],"insecure":null,"tolerations":null}}']
expect: in-sync
corrected:
  get: [sensor/one, -o, "jsonpath={.spec.env[*].name}"]
  equals: "SETUP_MODE"
