image:
  repository: ""  # required: where you pushed the image that the Dockerfile builds
  tag: ""  # by default, the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The text of tollway.toml. It must have models and `[storage] url`: --set-file config=tollway.toml
config: ""

# A Secret that you make before installing. Each of its keys becomes an environment variable.
# It must have TOLLWAY_DATABASE_URL, and may have TOLLWAY_METRICS_KEY, AWS_* and upstreams' keys.
secret: tollway
# A Secret whose keys become files in /run/secrets/upstreams, for `api_key_file`.
upstreamKeysSecret: ""
# A ReadWriteMany claim, which is mounted at `[storage] url`, if that is a folder.
storageClaim: ""
# An account that you have made, such as one with a role at your cloud.
serviceAccountName: ""
# For `[tools.code_interpreter]`. It lifts the servers' seccomp and AppArmor profiles, and unmasks /proc.
allowSandbox: false

replicas: 3
workers: 1  # in each pod; one for each core that it has

service:
  type: ClusterIP
  port: 8400
  annotations: {}

resources:
  requests: { cpu: 500m, memory: 512Mi }

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

# Set runAsUser and fsGroup to null where the cluster chooses them, as OpenShift does.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
