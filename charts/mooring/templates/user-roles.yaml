{{- if .Values.rbac.userRoles }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "mooring.clusterMetadata" (list . "-viewer") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [mooring.dev]
    resources: [gitsources, gitsources/status]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "mooring.clusterMetadata" (list . "-editor") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [mooring.dev]
    resources: [gitsources]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
