# The folder clusters/prod of a repository. Apply the first GitSource by hand, and it brings the rest in order.
apiVersion: mooring.dev/v1alpha1
kind: GitSource
metadata: {name: root, namespace: mooring-system}
spec:
  url: https://git.example.com/acme/deploy.git
  path: clusters/prod
  timeout: 30m
---
apiVersion: mooring.dev/v1alpha1
kind: GitSource
metadata: {name: platform, namespace: mooring-system}
spec:
  url: https://git.example.com/acme/deploy.git
  path: platform
---
apiVersion: mooring.dev/v1alpha1
kind: GitSource
metadata: {name: apps, namespace: mooring-system}
spec:
  url: https://git.example.com/acme/deploy.git
  path: apps
  dependsOn: [{name: platform}]
  rollbackOnFailure: true
