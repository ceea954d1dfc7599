about: Another deploy tool leaves a declared Secret key in place with no value.
source: https://github.com/argoproj/argo-cd/issues/9368
manifest: |
  apiVersion: v1
  kind: Secret
  metadata: {name: emptied}
  stringData: {colour: blue, shape: round}
change:
  - [patch, secret/emptied, --type=merge, --field-manager=argocd-controller, -p, '{"data":{"shape":""}}']
expect: drifted
mentions: [shape]
corrected:
  get: [secret/emptied, -o, "jsonpath={.data.shape}"]
  equals: "cm91bmQ="
