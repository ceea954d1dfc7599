about: A controller writes its CA into the conversion webhook of a CRD.
source: https://github.com/metallb/metallb/issues/2571
manifest: |
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: uplinks.cases.example}
  spec:
    group: cases.example
    scope: Namespaced
    names: {kind: Uplink, plural: uplinks}
    conversion:
      strategy: Webhook
      webhook:
        conversionReviewVersions: [v1]
        clientConfig:
          caBundle: ""
          service: {namespace: case, name: absent}
    versions:
      - name: v1
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
change:
  - [patch, crd/uplinks.cases.example, --type=merge, --field-manager=cert-rotator, -p, '{"spec":{"conversion":{"webhook":{"clientConfig":{"caBundle":"LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJPRENCNjZBREFnRUNBaFJLRkpnYTlkdmo3NUtsdjFnOG9pR1NXYys5N1RBRkJnTXJaWEF3RVRFUE1BMEcKQTFVRUF3d0djMkZ0Y0d4bE1DQVhEVEkyTVRJeU9UQXpOVFl3TWxvWUR6SXhNall4TWpBMU1ETTFOakF5V2pBUgpNUTh3RFFZRFZRUUREQVp6WVcxd2JHVXdLakFGQmdNclpYQURJUUNhdGJxTjhoN04rem4zMHpiTy9mSkVQWjNGCnVyTk1NMVFtcFJkaHN3djZ2YU5UTUZFd0hRWURWUjBPQkJZRUZOVGtsb0JOeHloOFNweVdnckJNRzE5K0N5RW8KTUI4R0ExVWRJd1FZTUJhQUZOVGtsb0JOeHloOFNweVdnckJNRzE5K0N5RW9NQThHQTFVZEV3RUIvd1FGTUFNQgpBZjh3QlFZREsyVndBMEVBa0FHeE53bXNyYklhWndRTmJkWkgzWDFrUUkxUkxwNGsxN0xwUkYwVVNuMFJCbTVvCkRsbkVYd0xvZVMzOHRrcVBLMjZaOW0xKzFTTWY3NURJcXoyeEFBPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo="}}}}}']
expect: in-sync
corrected:
  get: [crd/uplinks.cases.example, -o, "jsonpath={.spec.conversion.webhook.clientConfig.caBundle}"]
  equals: "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJPRENCNjZBREFnRUNBaFJLRkpnYTlkdmo3NUtsdjFnOG9pR1NXYys5N1RBRkJnTXJaWEF3RVRFUE1BMEcKQTFVRUF3d0djMkZ0Y0d4bE1DQVhEVEkyTVRJeU9UQXpOVFl3TWxvWUR6SXhNall4TWpBMU1ETTFOakF5V2pBUgpNUTh3RFFZRFZRUUREQVp6WVcxd2JHVXdLakFGQmdNclpYQURJUUNhdGJxTjhoN04rem4zMHpiTy9mSkVQWjNGCnVyTk1NMVFtcFJkaHN3djZ2YU5UTUZFd0hRWURWUjBPQkJZRUZOVGtsb0JOeHloOFNweVdnckJNRzE5K0N5RW8KTUI4R0ExVWRJd1FZTUJhQUZOVGtsb0JOeHloOFNweVdnckJNRzE5K0N5RW9NQThHQTFVZEV3RUIvd1FGTUFNQgpBZjh3QlFZREsyVndBMEVBa0FHeE53bXNyYklhWndRTmJkWkgzWDFrUUkxUkxwNGsxN0xwUkYwVVNuMFJCbTVvCkRsbkVYd0xvZVMzOHRrcVBLMjZaOW0xKzFTTWY3NURJcXoyeEFBPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo="
