apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "mooring.metadata" . | nindent 2 }}
---
# The operator applies and watches any kind, and impersonates the ServiceAccounts of sources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "mooring.name" . }}
  labels:
    {{- include "mooring.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: {{ include "mooring.name" . }}
    namespace: {{ .Release.Namespace | quote }}
