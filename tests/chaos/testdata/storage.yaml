# One profile for each way in which a task can hold storage. The default is a PV and a claim of its own.
LocalStorage:
  AllowedDirs: ["${DIR}/outputs"]
Cache: {Claim: cache, MaxSize: 48Mi}
GenericS3:
  - {Endpoint: "${S3_PROXY}", Region: us-east-1, CredentialsSecret: s3}
Kubernetes:
  WorkerImage: ${STOWAGE_IMAGE}
  NodeSelector: {kubernetes.io/hostname: lab}
  Resources:
    Defaults: {DiskGb: 32Mi}
  Storage:
    WorkspaceVolume: workspace
    volumeClaimTemplates:
      - metadata: {name: workspace}
        spec:
          storageClassName: ""
          volumeName: disk-{{.TaskId}}
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: 1Gi}}
    persistentVolumeTemplates:
      - metadata: {name: "disk-{{.TaskId}}"}
        spec:
          accessModes: [ReadWriteOnce]
          capacity: {storage: 1Gi}
          hostPath: {path: "${DIR}/workspaces"}
Profiles:
  pair: {}
  jobs:
    Kubernetes: {Layout: Jobs}
  queued:
    Kubernetes: {Queues: [chaos]}
  kept:
    Kubernetes:
      Retention: {Policy: KeepOnFailure, Expiry: 24h}
  kept-briefly:
    Kubernetes:
      Retention: {Policy: Keep, Expiry: 5s}
  existing:
    Kubernetes:
      Storage:
        WorkspaceVolume: workspace
        volumes:
          - {name: workspace, persistentVolumeClaim: {claimName: operators}}
  class:
    Kubernetes:
      Storage:
        WorkspaceVolume: workspace
        volumeClaimTemplates: &class
          - metadata: {name: workspace}
            spec:
              storageClassName: standard
              accessModes: [ReadWriteOnce]
              resources: {requests: {storage: 1Gi}}
  sidecar:
    Kubernetes:
      Storage: {WorkspaceVolume: workspace, WorkerContainer: main, volumeClaimTemplates: *class}
      WorkerTemplate: |
        spec:
          template:
            spec:
              terminationGracePeriodSeconds: 1
              containers:
                - {name: main}
                - {name: endless, image: "${IMAGE}", command: [sleep, "100000"]}
  zfs:
    Kubernetes:
      NodeSelector: {kubernetes.io/hostname: storage}
      Storage: &zfs
        WorkspaceVolume: workspace
        Datasets:
          - {Name: workspace, StorageClass: stowage-nfs}
  checkpoints:
    Kubernetes:
      NodeSelector: {kubernetes.io/hostname: storage}
      Storage: *zfs
      Retention: {Policy: KeepOnFailure, Expiry: 5s}
