about: Git uses the old serviceAccount field, and the server copies it to serviceAccountName.
source: https://github.com/openshift/managed-velero-operator/pull/179
manifest: |
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: alias}
  spec:
    replicas: 0
    selector:
      matchLabels: {app: alias}
    template:
      metadata:
        labels: {app: alias}
      spec:
        serviceAccount: clerk
        containers:
          - name: app
            image: registry.example/app:1.0
expect: in-sync
corrected:
  get: [deployment/alias, -o, "jsonpath={.spec.template.spec.serviceAccountName}"]
  equals: "clerk"
