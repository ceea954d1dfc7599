about: A program adds a subject to a RoleBinding, which grants access although Git's subject is still there.
source: https://github.com/che-incubator/kubernetes-image-puller-operator/pull/243
manifest: |
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: editors}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: absent}
  subjects:
    - {kind: User, name: ines}
change:
  - [patch, rolebinding/editors, --type=json, --field-manager=some-program, -p, '[{"op":"add","path":"/subjects/-","value":{"kind":"Group","name":"visitors"}}]']
expect: drifted
mentions: [visitors]
corrected:
  get: [rolebinding/editors, -o, "jsonpath={.subjects[*].name}"]
  equals: "ines"
