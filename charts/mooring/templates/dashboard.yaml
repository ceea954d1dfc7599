{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "mooring.metadata" . | nindent 2 }}
    {{- with .Values.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  mooring.json: {{ .Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
