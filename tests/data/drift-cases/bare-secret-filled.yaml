about: Git gives a Secret only a name, and a rotator writes its certificate there and later renews it.
source: https://github.com/sighupio/module-policy/pull/114
manifest: |
  apiVersion: v1
  kind: Secret
  metadata: {name: serving}
change:
  - [patch, secret/serving, --type=merge, --field-manager=cert-rotator, -p, '{"data":{"tls.crt":"b25l"}}']
  - [patch, secret/serving, --type=merge, --field-manager=cert-rotator, -p, '{"data":{"tls.crt":"dHdv"}}']
expect: in-sync
corrected:
  get: [secret/serving, -o, "jsonpath={.data.tls\\.crt}"]
  equals: "dHdv"
