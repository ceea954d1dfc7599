about: The platform appends to a YAML list held in a string. That changes a declared value, though Git's lines remain.
source: https://github.com/terraform-aws-modules/terraform-aws-eks/issues/2075
manifest: |
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: logins}
  data:
    roles: |
      - role: admins
change:
  - [patch, configmap/logins, --type=merge, --field-manager=node-manager, -p, '{"data":{"roles":"- role: admins\n- role: workers\n"}}']
expect: drifted
mentions: [roles, workers]
corrected:
  get: [configmap/logins, -o, "jsonpath={.data.roles}"]
  equals: "- role: admins\n"
