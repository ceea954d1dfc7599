about: A controller lists a token in a ServiceAccount's keyed secrets, ahead of the entry that Git declares.
source: https://github.com/carvel-dev/kapp/pull/277
manifest: |
  apiVersion: v1
  kind: ServiceAccount
  metadata: {name: cooper}
  secrets: [{name: signing}]
change:
  - [patch, serviceaccount/cooper, --type=json, --field-manager=token-controller, -p, '[{"op":"add","path":"/secrets/0","value":{"name":"cooper-token-b4"}}]']
expect: in-sync
corrected:
  get: [serviceaccount/cooper, -o, "jsonpath={.secrets[*].name}"]
  equals: "cooper-token-b4 signing"
