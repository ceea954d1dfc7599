about: A cloud controller keeps rewriting a JSON annotation whose key extends one that Git declares.
source: https://github.com/hashicorp/terraform-provider-kubernetes/issues/445
manifest: |
  apiVersion: v1
  kind: Service
  metadata:
    name: groups
    annotations:
      cloud.example/groups: '{"wanted": true}'
  spec:
    selector: {app: groups}
    ports:
      - {port: 80}
change:
  - [annotate, service/groups, --overwrite, --field-manager=cloud-controller, 'cloud.example/groups-state={"zones":["a"]}']
  - [annotate, service/groups, --overwrite, --field-manager=cloud-controller, 'cloud.example/groups-state={"zones":["a","b"]}']
expect: in-sync
corrected:
  get: [service/groups, -o, "jsonpath={.metadata.annotations.cloud\\.example/groups-state}"]
  equals: "{\"zones\":[\"a\",\"b\"]}"
