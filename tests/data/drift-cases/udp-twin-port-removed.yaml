about: Of two ports with one number, the UDP one is removed. A comparison by number alone misses it.
source: https://github.com/kubernetes/kubernetes/issues/39188
manifest: |
  apiVersion: v1
  kind: Service
  metadata: {name: names}
  spec:
    selector: {app: names}
    ports:
      - {name: stream, port: 5300}
      - {name: packet, port: 5300, protocol: UDP}
change:
  - [patch, service/names, --type=json, -p, '[{"op":"remove","path":"/spec/ports/1"}]']
expect: drifted
mentions: [UDP]
corrected:
  get: [service/names, -o, "jsonpath={.spec.ports[*].protocol}"]
  equals: "TCP UDP"
