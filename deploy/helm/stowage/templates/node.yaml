{{- if include "stowage.servesVolumes" . }}
{{- $id := list . "node" }}
{{- $own := .Values.nodePlugin }}
{{- $pod := dict "root" . "name" "node" "own" $own "temporal" false }}
{{- $args := list "worker" "--pool=node" (print "--kubelet-dir=" $own.kubeletDir) }}
{{- if $own.networkDomain }}
  {{- $args = append $args (print "--network-domain=" $own.networkDomain) }}
{{- else }}
  {{- $labelled := dict "matchExpressions" (list (dict "key" "topology.stowage.dev/network-domain" "operator" "Exists")) }}
  {{- $_ := set $pod "affinity" (dict "nodeAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" (list $labelled)))) }}
{{- end }}
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: zfs.stowage.dev
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  attachRequired: true
  podInfoOnMount: true
  {{- /* An upgrade with --reuse-values may have no such value. */}}
  storageCapacity: {{ ne (toString .Values.storageCapacity) "false" }}
  fsGroupPolicy: ReadWriteOnceWithFSType
  volumeLifecycleModes: [Persistent]
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
spec:
  {{- include "stowage.hostPod" (set $pod "args" $args) | nindent 2 }}

{{- include "stowage.grant" (dict "root" . "name" (print (include "stowage.globalName" .) ".node")
    "components" (list "node") "rules" (include "stowage.rules.node" .)) }}
{{- end }}
