about: The server gives a Job a selector and template labels made from its uid, in fields that are immutable.
source: https://github.com/kluctl/kluctl/pull/1114
manifest: |
  apiVersion: batch/v1
  kind: Job
  metadata: {name: tally}
  spec:
    completions: 0
    template:
      metadata:
        labels: {app: tally}
      spec:
        restartPolicy: Never
        containers:
          - name: app
            image: registry.example/app:1.0
expect: in-sync
corrected:
  get: [job/tally, -o, "jsonpath={.spec.template.metadata.labels.job-name}"]
  equals: "tally"
