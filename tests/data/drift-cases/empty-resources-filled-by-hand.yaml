about: A request that Git does not have is live under its empty resources. A person put it there, so it must go.
source: https://github.com/hashicorp/terraform-provider-kubernetes/issues/1568
manifest: |
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: unbounded}
  spec:
    replicas: 0
    selector:
      matchLabels: {app: unbounded}
    template:
      metadata:
        labels: {app: unbounded}
      spec:
        containers:
          - name: app
            image: registry.example/app:1.0
            resources: {}
change:
  - [set, resources, deployment/unbounded, --requests=cpu=300m]
expect: drifted
mentions: [resources, "300m"]
corrected:
  get: [deployment/unbounded, -o, "jsonpath={.spec.template.spec.containers[0].resources}"]
  equals: "{}"
