# docs/deploy.md explains these values, and docs/settings.md the keys of stowageDefaults.

image:
  # The image that `make dist` builds. Tasks use it too, unless Kubernetes.WorkerImage is set.
  repository: stowage
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, for Stowage's own Pods.
  pullSecrets: []

# The content of the ConfigMap stowage-defaults, never rendered as a template.
# A storage document may be text or a map.
#
#   stowageDefaults:
#     log.format: json
#     storage.yaml: |
#       Worker:
#         WorkDir: /work
stowageDefaults: {}

temporal:
  # An existing Temporal. These four stand for the settings of the same names.
  address: ""
  namespace: ""
  uiURL: ""
  tls:
    serverName: ""
    # Any other TLS value, or an API key, turns TLS on without this.
    enabled: false
    # A Secret with ca.crt, to trust in place of the system's roots.
    caSecret: ""
    # A Secret with tls.crt and tls.key, for mutual TLS.
    clientSecret: ""
  # A Secret with the key apiKey.
  apiKeySecret: ""
  # One Temporal process on SQLite, with no authentication. For trials only.
  devServer:
    enabled: false
    # An image with the `temporal` program on its PATH.
    image: ""
    size: 5Gi
    # Empty means the default StorageClass.
    storageClassName: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}

# Runs the workflows.
control:
  replicas: 2
  maxUnavailable: 1
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

# Creates, watches and deletes the tasks' objects.
cluster:
  replicas: 2
  maxUnavailable: 1
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

# Serves the TES API.
server:
  # With auto, it runs once the storage document sets up authentication, or the
  # setting server.allowUnauthenticated is true. It would refuse to start otherwise.
  enabled: auto
  replicas: 2
  maxUnavailable: 1
  resources:
    requests: {cpu: 25m, memory: 64Mi}
    limits: {memory: 512Mi}
  service:
    type: ClusterIP
    port: 8000
    annotations: {}
  # A Secret with tls.crt and tls.key, which turns on HTTPS.
  tlsSecret: ""
  # A Secret to mount at /etc/stowage/passwords, for Server.BasicAuth's PasswordFile.
  passwordsSecret: ""

# Refuses invalid ConfigMaps and forged ownership marks.
webhook:
  enabled: true
  replicas: 2
  maxUnavailable: 1
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 256Mi}
  # What becomes of objects with a task's label while the webhook is down. With
  # Fail, tasks wait for it. ConfigMaps and other workloads never do.
  failurePolicy: Ignore
  certManager:
    # Without cert-manager the chart makes a certificate, and keeps it across upgrades.
    enabled: false
    # Empty means a self-signed Issuer of the chart's own.
    issuerRef: {}

# The chart grants what the storage document in these values needs. It cannot
# see one in stowage-configs, so say here what that one needs.
rbac:
  # Cluster-wide rights to PersistentVolumes: true, false or auto.
  persistentVolumes: auto
  # More namespaces in which tasks run. They must exist.
  jobsNamespaces: []

# For every Pod of the chart.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Deprecated: the sections of a Funnel-style configuration. Together they form
# the storage document when stowageDefaults has none.
Kubernetes: {}
Worker: {}
GenericS3: []
LocalStorage: {}
HTTPStorage: {}
Server: {}
