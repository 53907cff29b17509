# Each task in the lab gets a PV and a claim of its own. That is the mode with
# the most to clean up, so it is the one that everyday use exercises.
Kubernetes:
  WorkerImage: <<.Image>>
  Storage:
    WorkspaceVolume: workspace
    persistentVolumeTemplates:
      - apiVersion: v1
        kind: PersistentVolume
        metadata:
          name: "disk-{{.TaskId}}"
        spec:
          hostPath:
            path: "<<.Volumes>>/{{.TaskId}}"
            type: DirectoryOrCreate
          storageClassName: ""
          accessModes: [ReadWriteOnce]
          capacity:
            storage: "{{.DiskGb}}Gi"
          persistentVolumeReclaimPolicy: Retain
          # A burst of tasks must queue here, not spill onto the storage host.
          nodeAffinity:
            required:
              nodeSelectorTerms:
                - matchExpressions:
                    - {key: kubernetes.io/hostname, operator: In, values: [<<.Node>>]}
    volumeClaimTemplates:
      - metadata:
          name: workspace
        spec:
          volumeName: "disk-{{.TaskId}}"
          storageClassName: ""
          accessModes: [ReadWriteOnce]
          resources:
            requests:
              storage: "{{.DiskGb}}Gi"
LocalStorage:
  AllowedDirs:
    - <<.Files>>
GenericS3:
  - Endpoint: <<.S3URL>>
    Region: <<.S3Region>>
    CredentialsSecret: <<.S3SecretName>>
<<- if .AmazonURLs>>
    AmazonURLs: true
<<- end>>
# These two need the storage host.
Profiles:
  zfs:
    Kubernetes:
      Storage: &zfs
        WorkspaceVolume: workspace
        Datasets:
          - {Name: workspace, StorageClass: stowage-nfs}
        AllowedSnapshots: ["ref-*"]
      Resources:
        Defaults: {DiskGb: 256Mi}
  zfs-rerun:
    Kubernetes:
      Storage: *zfs
      Resources:
        Defaults: {DiskGb: 256Mi}
      Retention: {Policy: KeepOnFailure, Expiry: 1h}
  zfs-rerun-nvme:
    Kubernetes:
      Storage:
        WorkspaceVolume: workspace
        Datasets:
          - {Name: workspace, StorageClass: stowage-nvme}
      Resources:
        Defaults: {DiskGb: 256Mi}
      Retention: {Policy: KeepOnFailure, Expiry: 1h}
