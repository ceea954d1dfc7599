about: A manifest copied from a cluster still has its resourceVersion, which no live object will match.
source: https://github.com/argoproj/argo-cd/issues/3008
manifest: |
  apiVersion: v1
  kind: Service
  metadata:
    name: exported
    resourceVersion: "77"
  spec:
    selector: {app: exported}
    ports:
      - {port: 80}
expect: in-sync
corrected:
  get: [service/exported, -o, "jsonpath={.spec.ports[0].port}"]
  equals: "80"
