about: A chart leaves a top-level list null, and the platform puts its own entry there.
source: https://github.com/stackrox/stackrox/issues/12124
manifest: |
  apiVersion: v1
  kind: ServiceAccount
  metadata: {name: miller}
  imagePullSecrets:
change:
  - [patch, serviceaccount/miller, --type=merge, --field-manager=openshift-controller-manager, -p, '{"imagePullSecrets":[{"name":"miller-pull-k2"}]}']
expect: in-sync
corrected:
  get: [serviceaccount/miller, -o, "jsonpath={.imagePullSecrets[*].name}"]
  equals: "miller-pull-k2"
