apiVersion: v1
kind: Service
metadata:
  name: {{ include "tollway.name" . }}
  labels: {{- include "tollway.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "tollway.selector" . | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
