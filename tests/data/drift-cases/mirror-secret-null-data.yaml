about: Git has null for the whole data of a Secret that a mirror fills.
source: https://github.com/emberstack/kubernetes-reflector/issues/378
manifest: |
  apiVersion: v1
  kind: Secret
  metadata:
    name: mirrored
    annotations: {mirror.example/of: vault/site}
  data:
change:
  - [patch, secret/mirrored, --type=merge, --field-manager=mirror, -p, '{"data":{"site.crt":"c2FtcGxl"}}']
expect: in-sync
corrected:
  get: [secret/mirrored, -o, "jsonpath={.data.site\\.crt}"]
  equals: "c2FtcGxl"
