# Reports drift beside another deploy tool, and writes nothing. The repository is private:
#   kubectl create secret generic git -n mooring-system --from-literal=username=USER --from-file=password=TOKEN_FILE
apiVersion: mooring.dev/v1alpha1
kind: GitSource
metadata:
  name: platform
  namespace: mooring-system
spec:
  url: https://git.example.com/acme/platform.git
  ref: {branch: production}
  secretRef: {name: git}
  exclude: [docs]
  mode: Observe
