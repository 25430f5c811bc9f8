apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tollway.name" . }}
  labels: {{- include "tollway.labels" . | nindent 4 }}
data:
  tollway.toml: {{ .Values.config | trimPrefix "\ufeff" | toJson }}
