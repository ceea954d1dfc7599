# A team that deploys into its own namespace and nowhere else. Its pipeline sets the image of one Deployment.
apiVersion: v1
kind: Namespace
metadata:
  name: checkout
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
  namespace: checkout
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: deployer
  namespace: checkout
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects:
  - {kind: ServiceAccount, name: deployer, namespace: checkout}
---
apiVersion: mooring.dev/v1alpha1
kind: GitSource
metadata:
  name: checkout
  namespace: checkout
spec:
  url: https://git.example.com/acme/checkout.git
  path: deploy
  serviceAccountName: deployer
  ignore:
    - kind: Deployment
      name: web
      paths: ["spec.template.spec.containers[name=app].image"]
---
# Last, because a new quota refuses every GitSource until its controller has counted them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: git-sources
  namespace: checkout
spec:
  hard: {count/gitsources.mooring.dev: "20"}
