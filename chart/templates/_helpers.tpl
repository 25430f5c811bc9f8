{{- define "tollway.name" -}}
{{ ternary .Release.Name (printf "%s-tollway" .Release.Name) (contains "tollway" .Release.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "tollway.labels" -}}
app.kubernetes.io/name: tollway
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tollway.selector" -}}
{{ include "tollway.labels" . }}
app.kubernetes.io/component: server
{{- end }}

{{/* What the servers' pods and the migration's share. */}}
{{- define "tollway.pod" -}}
enableServiceLinks: false
automountServiceAccountToken: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $name := list "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $name }}
{{ $name }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "tollway.container" -}}
image: "{{ required "image.repository: say where you pushed the image that the Dockerfile builds" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
  {{- if .hasSandbox }}
  procMount: Unmasked
  seccompProfile: { type: Unconfined }
  appArmorProfile: { type: Unconfined }
  {{- end }}
env:
  # By name, so that a pod without it fails, and does not keep its books in a SQLite file of its own.
  - name: TOLLWAY_DATABASE_URL
    valueFrom:
      secretKeyRef: { name: {{ quote .Values.secret }}, key: TOLLWAY_DATABASE_URL }
{{- end }}
