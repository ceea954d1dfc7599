about: Endpoints written by hand list addresses and ports in an order that the server need not keep.
source: https://github.com/argoproj/argo-cd/issues/6300
manifest: |
  apiVersion: v1
  kind: Endpoints
  metadata: {name: outside}
  subsets:
    - addresses: [{ip: 192.0.2.9}, {ip: 192.0.2.3}, {ip: 192.0.2.5}]
      ports: [{name: web, port: 8443}, {name: admin, port: 81}, {name: stats, port: 900}]
expect: in-sync
corrected:
  get: [endpoints/outside, -o, "jsonpath={.subsets[0].ports[*].protocol}"]
  equals: "TCP TCP TCP"
