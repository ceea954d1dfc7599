about: Provisioning annotates a claim and sets its volume name, which can never be unset.
source: https://github.com/carvel-dev/kapp/pull/1056
manifest: |
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: pantry}
  spec:
    accessModes: [ReadWriteOnce]
    storageClassName: absent
    resources:
      requests: {storage: 2Gi}
change:
  - [patch, pvc/pantry, --type=merge, --field-manager=volume-binder, -p, '{"metadata":{"annotations":{"volume.kubernetes.io/storage-provisioner":"disks.example"}},"spec":{"volumeName":"pantry-disk"}}']
expect: in-sync
corrected:
  get: [pvc/pantry, -o, "jsonpath={.spec.volumeName}"]
  equals: "pantry-disk"
