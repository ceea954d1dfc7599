{{- if .Values.webhook.enabled }}
{{- $name := printf "%s-webhook" (include "mooring.name" . | trunc 55 | trimSuffix "-") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mooring.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "mooring.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: 80
      targetPort: webhook
{{- with .Values.webhook.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "mooring.metadata" $ | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ quote .tlsSecretName }}
  {{- end }}
  rules:
    - host: {{ required "set webhook.ingress.host" .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ $name }}
                port: {name: webhook}
{{- end }}
{{- end }}
{{- end }}
