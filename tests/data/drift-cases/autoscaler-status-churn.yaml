about: Frequent status writes to an autoscaler are neither drift nor a fight.
source: https://github.com/GoogleContainerTools/config-sync/issues/2026
manifest: |
  apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: busy}
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}
    maxReplicas: 4
    metrics:
      - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 65}}}
      - {type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 75}}}
change:
  - [patch, hpa/busy, --subresource=status, --type=merge, --field-manager=metrics-loop, -p, '{"status":{"desiredReplicas":1}}']
  - [patch, hpa/busy, --subresource=status, --type=merge, --field-manager=metrics-loop, -p, '{"status":{"desiredReplicas":2}}']
  - [patch, hpa/busy, --subresource=status, --type=merge, --field-manager=metrics-loop, -p, '{"status":{"desiredReplicas":3}}']
  - [patch, hpa/busy, --subresource=status, --type=merge, --field-manager=metrics-loop, -p, '{"status":{"desiredReplicas":4}}']
  - [patch, hpa/busy, --subresource=status, --type=merge, --field-manager=metrics-loop, -p, '{"status":{"desiredReplicas":3}}']
  - [patch, hpa/busy, --subresource=status, --type=merge, --field-manager=metrics-loop, -p, '{"status":{"desiredReplicas":2}}']
expect: in-sync
corrected:
  get: [hpa/busy, -o, "jsonpath={.spec.maxReplicas}"]
  equals: "4"
