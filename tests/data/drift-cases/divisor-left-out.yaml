about: The server writes a zero divisor into an atomic resource reference that names none.
source: https://github.com/crossplane/crossplane/issues/4509
manifest: |
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: divisor}
  spec:
    replicas: 0
    selector:
      matchLabels: {app: divisor}
    template:
      metadata:
        labels: {app: divisor}
      spec:
        containers:
          - name: app
            image: registry.example/app:1.0
            env:
              - name: HEAP
                valueFrom:
                  resourceFieldRef: {resource: limits.memory}
expect: in-sync
corrected:
  get: [deployment/divisor, -o, "jsonpath={.spec.template.spec.containers[0].env[0].valueFrom.resourceFieldRef.divisor}"]
  equals: "0"
