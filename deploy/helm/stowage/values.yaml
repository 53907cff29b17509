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
    # Such a Secret for each of control, cluster, server and storage that is to have its own.
    clientSecrets: {}
  # A Secret with the key apiKey.
  apiKeySecret: ""
  # A Secret of keys, which turns on the encryption of histories. See docs/tenants.md.
  payloadKeysSecret: ""
  # One Temporal process on SQLite, with no authentication. For trials only.
  devServer:
    enabled: false
    # An image with the `temporal` program on its PATH.
    image: ""
    size: 5Gi
    # Empty means the default StorageClass. It cannot be one of Stowage's.
    storageClassName: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}

# Where tasks run, and what they can reach. See docs/shared-clusters.md.
tasks:
  # Empty means the release's namespace with the suffix -tasks, or in an upgrade
  # the one that tasks had. The chart makes it if it does not exist, and never deletes it.
  namespace: ""
  # The Pod Security level of a namespace that the chart makes.
  podSecurity: baseline
  # Lets tasks connect only to DNS and public addresses, and nothing connect to them.
  networkPolicy: true
  # More that they may reach: ranges, addresses, or addresses with a port.
  allowedNetworks: []
  # Public ranges and addresses that they may not.
  deniedNetworks: []
  # More egress rules for the policy, as for a store that runs in the cluster.
  extraEgress: []
  # No policy keeps a task from the ports of its own node.
  onStorageHosts: false

# The input cache. Stowage makes its claim in each namespace of tasks. See docs/cache.md.
cache:
  enabled: true
  # A class of ReadWriteMany filesystems. Empty means the chart's first NFS class, if it has a storage owner.
  storageClass: ""
  maxSize: 100Gi

# Holds whole logs, the records of ended tasks, and the inputs of large tasks. See docs/archive.md.
archive:
  # A bucket, as s3://BUCKET/FOLDER.
  url: ""
  endpoint: ""
  region: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, in this namespace and in each of tasks.
  credentialsSecret: ""
  # In place of a bucket: a claim of one shared folder, in this namespace and in each of tasks.
  claim: ""
  # How long after a task's end its record and its logs are deleted.
  expiry: 2160h
  # The most that is kept of one task's stdout and stderr together.
  maxLogSize: 256Mi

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

# Refuses invalid ConfigMaps, forged ownership labels, and the deletion of a namespace in which a task has storage.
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

# The owners of ZFS pools. Each gets a StorageNode and an agent, and any turns
# volumes on. Removing or disabling one stops its agent, and keeps its data.
#
#   storageOwners:
#     - name: alpha
#       enabled: true
#       nodeSelector: {kubernetes.io/hostname: alpha}    # one host; this is the default
#       tolerations: []
#       authoritativePoolGUIDs: ["1234567890123456789"]  # in quotes, and immutable
#       poolMountRoot: /srv/tank
#       nfs: {host: 10.0.0.5, port: 2049, allowedNetworks: [10.0.0.0/16]}
#       nvme: {host: 10.0.0.5, port: 4420}
#       networkDomain: east
#       reachableFrom: [east, west]                      # default: its own domain
#       overcommitRatio: 1
#       unschedulable: false
#       drain: false
#       moveAddress: 10.0.0.5:4430
storageOwners: []

# A single owner, with the same fields. It is used only while storageOwners is empty.
storageNode: {}

# For every owner's agent, unless the owner sets these itself.
storageAgent:
  # A port of the host, for probes and metrics.
  healthPort: 9811
  resources:
    requests: {cpu: 50m, memory: 128Mi}

# Mounts volumes for Pods.
nodePlugin:
  # Every node's domain. Empty means each node's label
  # topology.stowage.dev/network-domain, and no plugin on a node without it.
  networkDomain: ""
  kubeletDir: /var/lib/kubelet
  nodeSelector: {}
  tolerations: [{operator: Exists}]
  healthPort: 9810
  resources:
    requests: {cpu: 10m, memory: 64Mi}

# Made while volumes are on. A class may also set annotations, reclaimPolicy,
# volumeBindingMode and networkDomains (default: all that reach an owner).
storageClasses:
  stowage-nfs:
    enabled: true
    parameters: {protocol: nfs}
  stowage-nvme:
    enabled: true
    parameters: {protocol: nvme, fsType: ext4}

# Whether the scheduler heeds where there is room, for the claims of a WaitForFirstConsumer class.
storageCapacity: true

# The VolumeSnapshotClass "stowage", and the rights to serve VolumeSnapshots, while volumes are on.
volumeSnapshots:
  # true, false or auto, which makes them if the cluster has the CRDs of snapshot.storage.k8s.io.
  enabled: auto
  deletionPolicy: Delete
  # Whether a VolumeSnapshot of a ZFS claim gets this class when it names none.
  default: true
  labels: {}

# The chart grants what the storage document in these values needs. It cannot
# see one in stowage-configs, so say here what that one needs.
rbac:
  # Cluster-wide rights to PersistentVolumes: true, false or auto.
  persistentVolumes: auto
  # The cluster-wide right to read StorageClasses, which tells whether a task's
  # files outlive its claim. Turn it off only to install with no ClusterRole.
  storageClasses: true
  # The rights that Kueue's queues need: true, false or auto, which grants them if the cluster has Kueue.
  kueue: auto
  # More namespaces in which tasks run. They must exist.
  jobsNamespaces: []
  # An upgrade keeps what earlier tasks may still need: the rights to PersistentVolumes,
  # and the rights and the sweep in each former namespace.
  keepFormerRights: true

# Objects for the Prometheus operator and Grafana. Each is true, false or auto,
# which makes it if the cluster has its CRD.
monitoring:
  # A PodMonitor for the Pods' port metrics.
  podMonitor: auto
  # A PrometheusRule with the rules of alerts.yaml, for this namespace alone.
  alerts: auto
  # A ConfigMap with dashboard.json, for Grafana's sidecar. With auto, it is made if the cluster has PodMonitors.
  dashboard: auto
  # For all three, to match your Prometheus's podMonitorSelector and ruleSelector, or the sidecar's label.
  labels: {}

# For every Pod of the chart.
podAnnotations: {}
podLabels: {}
priorityClassName: ""

# For every Pod but the storage agents and the node plugin.
nodeSelector: {}
tolerations: []
affinity: {}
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
