about: The server drops a false from a mount, two keyed lists deep.
source: https://github.com/rancher/fleet/issues/124
manifest: |
  apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: shipper}
  spec:
    selector:
      matchLabels: {app: shipper}
    template:
      metadata:
        labels: {app: shipper}
      spec:
        volumes:
          - {name: spool, emptyDir: {}}
        containers:
          - name: app
            image: registry.example/app:1.0
            volumeMounts:
              - {name: spool, mountPath: /spool/, readOnly: false}
expect: in-sync
corrected:
  get: [daemonset/shipper, -o, "jsonpath={.spec.template.spec.containers[0].volumeMounts[0].readOnly}"]
  equals: ""
