about: A person gives a CronJob's container a command and arguments where Git has neither.
source: https://github.com/argoproj/argo-cd/issues/23368
manifest: |
  apiVersion: batch/v1
  kind: CronJob
  metadata: {name: sweep}
  spec:
    schedule: "0 3 29 2 *"
    jobTemplate:
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: app
                image: registry.example/app:1.0
change:
  - [patch, cronjob/sweep, --type=json, -p, '[{"op":"add","path":"/spec/jobTemplate/spec/template/spec/containers/0/command","value":["sleep"]},{"op":"add","path":"/spec/jobTemplate/spec/template/spec/containers/0/args","value":["1h"]}]']
expect: drifted
mentions: [command, args]
corrected:
  get: [cronjob/sweep, -o, "jsonpath={.spec.jobTemplate.spec.template.spec.containers[0].command}{.spec.jobTemplate.spec.template.spec.containers[0].args}"]
  equals: ""
