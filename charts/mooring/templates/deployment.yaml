apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "mooring.metadata" . | nindent 2 }}
spec:
  # Two operators would write the same objects.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "mooring.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "mooring.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "mooring.name" . }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            - --namespace={{ .Release.Namespace }}
            - --listen=0.0.0.0:8080
            - --cache-dir=/var/cache/mooring
            - --cache-size={{ .Values.cache.size }}
            - --fetch-timeout={{ .Values.operator.fetchTimeout }}
            - --fetch-size={{ .Values.operator.fetchSize }}
            {{- if .Values.webhook.enabled }}
            - --webhook-listen=0.0.0.0:8081
            - --webhook-secret={{ .Values.webhook.secretName }}
            {{- end }}
            - --audit-interval={{ .Values.operator.auditInterval }}
            - --render-timeout={{ .Values.operator.renderTimeout }}
            - --render-memory={{ .Values.operator.renderMemory }}
            {{- if .Values.operator.allowRemoteInputs }}
            - --allow-remote-inputs
            {{- end }}
            - --log-format={{ .Values.operator.logFormat }}
            - --log-level={{ .Values.operator.logLevel }}
            {{- with .Values.operator.manualManagers }}
            - {{ printf "--manual-managers=%s" (join "," .) | quote }}
            {{- end }}
          {{- with .Values.operator.env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            {{- if .Values.webhook.enabled }}
            - name: webhook
              containerPort: 8081
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache
              mountPath: /var/cache/mooring
      volumes:
        - name: cache
          emptyDir:
            sizeLimit: {{ .Values.cache.sizeLimit }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
