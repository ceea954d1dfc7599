about: A Job replaces a value that holds only a comment. The value was not empty, so it needs an ignore rule.
source: https://github.com/rancher/fleet/issues/927
manifest: |
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: settings}
  data: {app.conf: "# written later"}
change:
  - [patch, configmap/settings, --type=merge, --field-manager=setup-job, -p, '{"data":{"app.conf":"port=80"}}']
expect: drifted
mentions: [app.conf]
corrected:
  get: [configmap/settings, -o, "jsonpath={.data.app\\.conf}"]
  equals: "# written later"
