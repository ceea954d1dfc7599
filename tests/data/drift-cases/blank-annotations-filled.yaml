about: A mirror records its progress in annotations that Git declares as empty strings.
source: https://github.com/rancher/rancher/issues/36247
manifest: |
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: stamped
    annotations: {mirror.example/seen: "", mirror.example/when: ""}
change:
  - [annotate, configmap/stamped, --overwrite, --field-manager=mirror, mirror.example/seen=v41, mirror.example/when=noon]
expect: in-sync
corrected:
  get: [configmap/stamped, -o, "jsonpath={.metadata.annotations.mirror\\.example/seen}"]
  equals: "v41"
