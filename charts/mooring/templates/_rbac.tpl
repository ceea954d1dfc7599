{{/* The name and labels of an object outside namespaces. Takes the root and a suffix. */}}
{{- define "mooring.clusterMetadata" -}}
name: {{ include "mooring.name" (first .) }}{{ last . }}
labels:
  {{- include "mooring.labels" (first .) | nindent 2 }}
{{- end }}

{{/* The rest of a binding for the operator. Takes the root, and the role's kind and name. */}}
{{- define "mooring.bind" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: {{ include "mooring.name" (first .) }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}
