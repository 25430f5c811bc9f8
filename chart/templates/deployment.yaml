{{- $config := .Values.config | trimPrefix "\ufeff" | fromToml }}
{{- with $config.Error }}{{ fail (printf "config: %s" .) }}{{ end }}
{{- if not $config.models }}{{ fail "config: it has no models; give yours with --set-file config=tollway.toml" }}{{ end }}
{{- $storage := dig "storage" "url" "" $config | required "config: set `[storage] url`, or stored files would be lost with their pod" }}
{{- $inFolder := not (hasPrefix "s3://" $storage) }}
{{- if and $inFolder (not (and .Values.storageClaim (isAbs $storage))) }}
{{- fail "config: a folder as `[storage] url` must be an absolute path, and needs storageClaim, which is mounted there" }}
{{- end }}
{{- if and (dig "tools" "code_interpreter" "" $config) (not .Values.allowSandbox) }}
{{- fail "config: `[tools.code_interpreter]` needs allowSandbox, or no server could start" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tollway.name" . }}
  labels: {{- include "tollway.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "tollway.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tollway.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "tollway.pod" . | nindent 6 }}
      {{- if .Values.allowSandbox }}
      hostUsers: false
      {{- end }}
      affinity: {{ toJson .Values.affinity }}
      # The pause before the signal, the drain, and the last settlements.
      terminationGracePeriodSeconds: {{ dig "server" "drain_seconds" 30 $config | add 30 }}
      containers:
        - name: tollway
          args: [serve, --host, 0.0.0.0, --workers, {{ quote .Values.workers }}]
          {{- include "tollway.container" (dict "Values" .Values "Chart" .Chart "hasSandbox" .Values.allowSandbox) | nindent 10 }}
            - { name: TOLLWAY_CONFIG, value: /config/tollway.toml }
          envFrom:
            - secretRef: { name: {{ quote .Values.secret }} }
          ports:
            - { name: http, containerPort: 8400 }
          startupProbe:
            httpGet: { path: /api/health, port: http }
            periodSeconds: 2
            failureThreshold: 300
          # Never /api/ready, or an outage of the database would restart every pod.
          livenessProbe:
            httpGet: { path: /api/health, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /api/ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:  # until the Service has stopped sending to it
              exec: { command: [sleep, "5"] }
          # No subPath, so that a changed config or key reaches a running pod.
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.upstreamKeysSecret }}
            - { name: upstream-keys, mountPath: /run/secrets/upstreams, readOnly: true }
            {{- end }}
            {{- if $inFolder }}
            - { name: storage, mountPath: {{ quote $storage }} }
            {{- end }}
      volumes:
        - { name: config, configMap: { name: {{ include "tollway.name" . }} } }
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        {{- with .Values.upstreamKeysSecret }}
        - { name: upstream-keys, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- if $inFolder }}
        - { name: storage, persistentVolumeClaim: { claimName: {{ quote .Values.storageClaim }} } }
        {{- end }}
