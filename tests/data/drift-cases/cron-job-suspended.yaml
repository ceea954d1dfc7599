about: A default of false that was switched on by hand.
manifest: |
  apiVersion: batch/v1
  kind: CronJob
  metadata: {name: nightly}
  spec:
    schedule: "0 3 29 2 *"
    jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "run:1"}]}}}}
change:
  - [patch, cronjob/nightly, -p, '{"spec":{"suspend":true}}']
expect: drifted
mentions: [suspend]
corrected:
  get: [cronjob/nightly, -o, "jsonpath={.spec.suspend}"]
  equals: "false"
