{{- define "mooring.name" -}}
{{ ternary .Release.Name (printf "%s-mooring" .Release.Name) (contains "mooring" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "mooring.selector" -}}
app.kubernetes.io/name: mooring
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The name label also tells Mooring that an object is its own, which it prunes only once approved. */}}
{{- define "mooring.labels" -}}
{{ include "mooring.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "mooring.metadata" -}}
name: {{ include "mooring.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "mooring.labels" . | nindent 2 }}
{{- end }}
