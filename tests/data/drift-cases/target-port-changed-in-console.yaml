about: A console changes a target port and keeps the list key, with no last-applied annotation to show for it.
source: https://github.com/pulumi/pulumi-kubernetes/issues/641
manifest: |
  apiVersion: v1
  kind: Service
  metadata: {name: target}
  spec:
    selector: {app: target}
    ports:
      - {port: 80, targetPort: 7000}
change:
  - [patch, service/target, --type=json, --field-manager=rancher, -p, '[{"op":"replace","path":"/spec/ports/0/targetPort","value":7001}]']
expect: drifted
mentions: [targetPort, "7001"]
corrected:
  get: [service/target, -o, "jsonpath={.spec.ports[0].targetPort}"]
  equals: "7000"
