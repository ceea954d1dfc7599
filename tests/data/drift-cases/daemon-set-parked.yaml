about: A downscaler parks a DaemonSet with one more key in its atomic nodeSelector.
source: https://github.com/caas-team/py-kube-downscaler/pull/40
manifest: |
  apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: parked}
  spec:
    selector:
      matchLabels: {app: parked}
    template:
      metadata:
        labels: {app: parked}
      spec:
        nodeSelector: {pool: edge}
        containers:
          - name: app
            image: registry.example/app:1.0
change:
  - [patch, daemonset/parked, --type=merge, --field-manager=downscaler, -p, '{"spec":{"template":{"spec":{"nodeSelector":{"asleep":"night"}}}}}']
expect: in-sync
corrected:
  get: [daemonset/parked, -o, "jsonpath={.spec.template.spec.nodeSelector.asleep}"]
  equals: "night"
