about: A label added by hand to a DaemonSet's Pod template, which also makes the server bump an annotation.
source: https://github.com/argoproj/argo-cd/issues/4661
manifest: |
  apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: watcher}
  spec:
    selector:
      matchLabels: {app: watcher}
    template:
      metadata:
        labels: {app: watcher}
      spec:
        containers:
          - name: app
            image: registry.example/app:1.0
change:
  - [patch, daemonset/watcher, --type=merge, -p, '{"spec":{"template":{"metadata":{"labels":{"trace":"verbose"}}}}}']
expect: drifted
mentions: [trace]
corrected:
  get: [daemonset/watcher, -o, "jsonpath={.spec.template.metadata.labels.trace}"]
  equals: ""
