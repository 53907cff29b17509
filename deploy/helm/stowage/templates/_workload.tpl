{{/* What the Pods share that can run on any node. */}}
{{- define "stowage.podSettings" -}}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- include "stowage.pullSecrets" . }}
{{- end }}

{{- define "stowage.workload.pod" -}}
{{ include "stowage.podSettings" .root }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "stowage.selector" (list .root .name) | nindent 8 }}
{{- end }}

{{- define "stowage.workload.container" -}}
# A process waits two minutes for Temporal before it answers any probe.
startupProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 180
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
  failureThreshold: 6
{{- if .port }}
# Requests keep arriving until every node has dropped the endpoint.
lifecycle:
  preStop:
    sleep: {seconds: 5}
{{- end }}
resources: {{- toYaml (get .root.Values .name).resources | nindent 2 }}
securityContext: {{- toYaml .root.Values.securityContext | nindent 2 }}
{{- end }}

{{/*
One component: its account, Deployment and disruption budget. Takes the root,
name, args, port, secrets and temporal of stowage.pod. The name is also its
section of the values.
*/}}
{{- define "stowage.workload" -}}
{{- $id := list .root .name }}
{{- $own := get .root.Values .name }}
{{- $_ := set . "healthPort" 8081 }}
{{- $_ := set . "pod" (include "stowage.workload.pod" .) }}
{{- $_ := set . "container" (include "stowage.workload.container" .) -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- include "stowage.pod" . | nindent 2 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
spec:
  maxUnavailable: {{ $own.maxUnavailable }}
  # An outage of Temporal makes Pods unready, and must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "stowage.selector" $id | nindent 6 }}
{{- end }}
