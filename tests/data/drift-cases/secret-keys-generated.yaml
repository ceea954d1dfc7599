about: A server keeps the keys that it generates in a Secret whose other key Git gives as stringData.
source: https://github.com/argoproj/argo-cd/issues/1936
manifest: |
  apiVersion: v1
  kind: Secret
  metadata: {name: shared}
  stringData: {hook: sample}
change:
  - [patch, secret/shared, --type=merge, --field-manager=portal-server, -p, '{"data":{"session":"bWFkZQ=="}}']
expect: in-sync
corrected:
  get: [secret/shared, -o, "jsonpath={.data.hook} {.data.session}"]
  equals: "c2FtcGxl bWFkZQ=="
