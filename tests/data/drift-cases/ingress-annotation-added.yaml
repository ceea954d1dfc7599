about: An annotation added by hand changes how an Ingress routes, although its spec is as in Git.
source: https://github.com/helm/helm/issues/10858
manifest: |
  apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: front}
  spec:
    defaultBackend:
      service: {name: till, port: {number: 80}}
change:
  - [annotate, ingress/front, proxy.example/rewrite=/old]
expect: drifted
mentions: [rewrite]
corrected:
  get: [ingress/front, -o, "jsonpath={.metadata.annotations.proxy\\.example/rewrite}"]
  equals: ""
