about: A write through the old API version moves an autoscaler's cpu metric to the end. Nobody wrote the list, and it means the same.
source: https://github.com/kubernetes/kubernetes/issues/74099
manifest: |
  apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: shuffled}
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}
    maxReplicas: 4
    metrics:
      - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 65}}}
      - {type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 75}}}
change:
  - [annotate, horizontalpodautoscalers.v1.autoscaling/shuffled, --field-manager=old-controller, seen=once]
expect: in-sync
corrected:
  get: [hpa/shuffled, -o, "jsonpath={.spec.metrics[*].resource.name}"]
  equals: "memory cpu"
