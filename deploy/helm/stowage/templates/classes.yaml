{{- if include "stowage.servesVolumes" . }}
{{- $reached := list }}
{{- range include "stowage.owners" . | fromJsonArray }}{{ $reached = concat $reached .reachableFrom }}{{ end }}
{{- range $name, $class := include "stowage.classes" . | fromJson }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ quote $name }}
  labels: {{- include "stowage.labels" $ | nindent 4 }}
  annotations: {{- .annotations | default dict | toYaml | nindent 4 }}
provisioner: zfs.stowage.dev
parameters: {{- .parameters | default dict | toYaml | nindent 2 }}
reclaimPolicy: {{ .reclaimPolicy | default "Delete" }}
volumeBindingMode: {{ .volumeBindingMode | default "Immediate" }}
allowVolumeExpansion: true
{{- with .networkDomains | default ($reached | uniq | sortAlpha) }}
allowedTopologies:
  - matchLabelExpressions:
      - {key: topology.stowage.dev/network-domain, values: {{ toJson . }}}
{{- end }}
{{- end }}
{{- end }}
