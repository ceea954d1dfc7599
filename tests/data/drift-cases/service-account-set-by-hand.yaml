about: A service account set by hand is copied to an old alias, which brings it back unless both go.
source: https://github.com/kubernetes/kubernetes/issues/76367
manifest: |
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: runas}
  spec:
    replicas: 0
    selector:
      matchLabels: {app: runas}
    template:
      metadata:
        labels: {app: runas}
      spec:
        containers:
          - name: app
            image: registry.example/app:1.0
change:
  - [set, serviceaccount, deployment/runas, auditor]
expect: drifted
mentions: [serviceAccount, auditor]
corrected:
  get: [deployment/runas, -o, "jsonpath={.spec.template.spec.serviceAccountName}{.spec.template.spec.serviceAccount}"]
  equals: ""
