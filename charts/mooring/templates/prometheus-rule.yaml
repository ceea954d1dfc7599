{{- if .Values.prometheusRule.enabled }}
{{- $rules := list }}
{{- range $rule := (first (.Files.Get "files/alerts.yaml" | fromYaml).groups).rules }}
{{- $changes := get $.Values.prometheusRule.alerts $rule.alert | default dict }}
{{- with $.Values.prometheusRule.runbookURL }}
{{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
{{- end }}
{{- if dig "enabled" true $changes }}
{{- $rules = append $rules (mergeOverwrite $rule (omit $changes "enabled")) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "mooring.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: mooring
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
