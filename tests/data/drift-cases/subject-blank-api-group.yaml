about: The server drops a blank apiGroup from one subject and defaults another's. Neither grants anything.
source: https://github.com/rancher/fleet/issues/679
manifest: |
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: readers}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: absent}
  subjects:
    - {apiGroup: "", kind: ServiceAccount, name: clerk, namespace: case}
    - {kind: User, name: ines}
expect: in-sync
corrected:
  get: [rolebinding/readers, -o, "jsonpath={.subjects[*].apiGroup}"]
  equals: "rbac.authorization.k8s.io"
