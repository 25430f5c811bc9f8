# Before any pod is replaced, so that a migration which fails leaves the old release serving.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "tollway.name" . }}-migrate
  labels: {{- include "tollway.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  template:
    metadata:
      labels: {{- merge (dict "app.kubernetes.io/component" "migration") (include "tollway.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
    spec:
      {{- include "tollway.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          args: [store, migrate]
          {{- include "tollway.container" . | nindent 10 }}
          envFrom:
            - secretRef: { name: {{ quote .Values.secret }} }
