about: The platform appends its registry login to the atomic pull secret list of a ServiceAccount.
source: https://github.com/redhat-appstudio/infra-deployments/pull/3402
manifest: |
  apiVersion: v1
  kind: ServiceAccount
  metadata: {name: baker}
  imagePullSecrets: [{name: shop-registry}]
change:
  - [patch, serviceaccount/baker, --type=json, --field-manager=openshift-controller-manager, -p, '[{"op":"add","path":"/imagePullSecrets/-","value":{"name":"baker-pull-x7"}}]']
expect: in-sync
corrected:
  get: [serviceaccount/baker, -o, "jsonpath={.imagePullSecrets[*].name}"]
  equals: "shop-registry baker-pull-x7"
