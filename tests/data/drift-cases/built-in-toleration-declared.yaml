about: Git declares a toleration under a key that the control plane also uses, and it is compared like any other.
source: https://github.com/hashicorp/terraform-provider-kubernetes/issues/2376
manifest: |
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: patient}
  spec:
    replicas: 0
    selector:
      matchLabels: {app: patient}
    template:
      metadata:
        labels: {app: patient}
      spec:
        tolerations:
          - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
        containers:
          - name: app
            image: registry.example/app:1.0
expect: in-sync
corrected:
  get: [deployment/patient, -o, "jsonpath={.spec.template.spec.tolerations[0].tolerationSeconds}"]
  equals: "0"
