# The imaging group's cluster.
GenericS3:
  - Bucket: scans
    Region: north-1
Kubernetes:
  JobsNamespace: imaging # agreed with operations
  # One volume for each task.
  PVCMode: full
  WorkerImage: registry.example.org/stowage:1
  PVTemplate: |
    kind: PersistentVolume
    apiVersion: v1
    metadata:
      name: scan-disk-{{.TaskId}}
      labels:
        scan: {{.TaskId}}
    spec:
      claimRef:
        name: scan-claim-{{.TaskId}}
        namespace: {{.Namespace}}
      accessModes: [ReadWriteMany]
      capacity:
        storage: 1Mi
      storageClassName: ""
      csi:
        driver: objects.example.org
        volumeHandle: {{.Bucket}}/{{.TaskId}} # unique
      mountOptions:
        {{- if .Region}}
        - site={{.Region}}
        {{- end}}
        {{- if .KmsKeyID}}
        - key={{.KmsKeyID}}
        {{- end}}
  PVCTemplate: |
    kind: PersistentVolumeClaim
    apiVersion: v1
    metadata:
      name: {{.PVCName}}
      namespace: {{.Namespace}}
    spec:
      accessModes: [ReadWriteMany]
      resources:
        requests:
          storage: {{if gt .DiskGb 0.0}}{{printf "%.0fGi" .DiskGb}}{{else}}2Gi{{end}}
      {{- with .StorageClassName}}
      storageClassName: {{.}}
      {{- else}}
      volumeName: scan-disk-{{.TaskId}}
      {{- end}}
