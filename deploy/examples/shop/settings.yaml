apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  banner: Free shipping this week
