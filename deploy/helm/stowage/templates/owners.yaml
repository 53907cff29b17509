{{- range include "stowage.owners" . | fromJsonArray }}
{{- $component := print "storage-" .name }}
{{- $id := list $ $component }}
---
apiVersion: stowage.dev/v1alpha1
kind: StorageNode
metadata:
  name: {{ quote .name }}
  labels: {{- include "stowage.labels" $ | nindent 4 }}
  annotations:
    # Its volumes outlive the release, and cannot be mounted without it.
    helm.sh/resource-policy: keep
spec:
  {{- pick . "authoritativePoolGUIDs" "networkDomain" "reachableFrom" "poolMountRoot" "nfs" "nvme" "unschedulable" "drain" "moveAddress" | toYaml | nindent 2 }}
  {{- with .overcommitRatio }}
  overcommitRatio: {{ quote . }}
  {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
spec:
  # Two agents must never serve one owner at once.
  replicas: 1
  strategy: {type: Recreate}
  {{- include "stowage.hostPod" (dict "root" $ "name" $component "own" . "temporal" true
      "args" (list "worker" "--pool=storage" (print "--owner=" .name))) | nindent 2 }}

{{- $name := printf "%s.%s" (include "stowage.globalName" $) $component }}
{{- include "stowage.grant" (dict "root" $ "name" $name "components" (list $component) "rules" (include "stowage.rules.agent" .name)) }}
{{- range include "stowage.keyNamespaces" $ | fromJsonArray }}
{{- include "stowage.grant" (dict "root" $ "name" (print $name ".keys") "namespace" .
    "components" (list $component) "rules" (include "stowage.rules.agentKeys" $)) }}
{{- end }}
{{- end }}
