about: Another tool adds one empty rule to a policy that has no rule list. This empty map allows all traffic.
source: https://github.com/hashicorp/terraform-provider-kubernetes/pull/669
manifest: |
  apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: sealed}
  spec:
    podSelector:
      matchLabels: {app: vault}
    policyTypes: [Egress]
change:
  - [patch, networkpolicy/sealed, --type=merge, --field-manager=Terraform, -p, '{"spec":{"egress":[{}]}}']
expect: drifted
mentions: [egress]
corrected:
  get: [networkpolicy/sealed, -o, "jsonpath={.spec.egress}"]
  equals: ""
