# What a cluster's administrator, or the chart, would install for ZFS volumes.
{{- range .Owners }}
apiVersion: stowage.dev/v1alpha1
kind: StorageNode
metadata: {name: {{ .Name }}}
spec:
  authoritativePoolGUIDs: [{{ range .Pools }}"{{ .GUID }}", {{ end }}]
  networkDomain: {{ .NetworkDomain }}
  # The one node that can mount reaches every owner.
  reachableFrom: [{{ .NetworkDomain }}{{ if ne .NetworkDomain $.Domain }}, {{ $.Domain }}{{ end }}]
  nvme: {host: {{ .Address }}}
  {{- if eq (len .Pools) 1 }}
  poolMountRoot: {{ (index .Pools 0).Mountpoint }}
  nfs: {host: {{ .Address }}, allowedNetworks: [{{ $.Network }}]}
  {{- end }}
---
{{- end }}
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: zfs.stowage.dev}
spec:
  attachRequired: true
  podInfoOnMount: true
  fsGroupPolicy: ReadWriteOnceWithFSType
  volumeLifecycleModes: [Persistent]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: stowage-nfs}
provisioner: zfs.stowage.dev
parameters: {protocol: nfs}
allowVolumeExpansion: true
allowedTopologies:
  - matchLabelExpressions: [{key: topology.stowage.dev/network-domain, values: [{{ .Domain }}]}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: stowage-nvme}
provisioner: zfs.stowage.dev
parameters: {protocol: nvme, fsType: ext4}
allowVolumeExpansion: true
allowedTopologies:
  - matchLabelExpressions: [{key: topology.stowage.dev/network-domain, values: [{{ .Domain }}]}]
