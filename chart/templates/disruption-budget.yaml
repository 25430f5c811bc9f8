apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tollway.name" . }}
  labels: {{- include "tollway.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "tollway.selector" . | nindent 6 }}
