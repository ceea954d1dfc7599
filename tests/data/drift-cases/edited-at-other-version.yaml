about: A change made through another API version is owned in that version.
manifest: |
  apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: web}
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
    maxReplicas: 5
change:
  - [patch, horizontalpodautoscaler.v1.autoscaling/web, -p, '{"spec":{"minReplicas":3,"targetCPUUtilizationPercentage":20}}']
expect: drifted
mentions: [minReplicas]
corrected:
  get: [hpa/web, -o, "jsonpath={.spec.minReplicas} {.spec.metrics[0].resource.target.averageUtilization}"]
  equals: "1 80"
