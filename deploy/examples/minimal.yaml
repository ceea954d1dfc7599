# Holds the cluster to a folder of a public repository, with the operator's own permissions.
apiVersion: mooring.dev/v1alpha1
kind: GitSource
metadata:
  name: shop
  namespace: mooring-system
spec:
  url: https://git.example.com/acme/deploy.git
  path: shop
  defaultNamespace: default
