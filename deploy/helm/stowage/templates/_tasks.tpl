{{/* The values under tasks, as JSON. With --reuse-values, those that the installed chart lacked are absent. */}}
{{- define "stowage.tasks" -}}
{{- $tasks := dict "podSecurity" "baseline" "networkPolicy" true }}
{{- range $key, $value := .Values.tasks }}{{ $_ := set $tasks $key $value }}{{ end }}
{{- toJson $tasks }}
{{- end }}

{{/* Where tasks run unless the storage document says. A release that has no note of that ran them in its own namespace. */}}
{{- define "stowage.tasksNamespace" -}}
{{- $namespace := printf "%s-tasks" (trunc 57 .Release.Namespace) }}
{{- with lookup "v1" "ConfigMap" .Release.Namespace "stowage-defaults" }}
  {{- $namespace = dig "metadata" "annotations" "stowage.dev/tasks-namespace" $.Release.Namespace . }}
{{- end }}
{{- coalesce (get .Values.stowageDefaults "service.jobsNamespace") (include "stowage.tasks" . | fromJson).namespace $namespace }}
{{- end }}

{{/*
The limits on tasks, as the variables of the pool that plans them, in JSON. As settings
they would be refused during an upgrade, by Pods that do not know them yet.
*/}}
{{- define "stowage.taskLimits" -}}
{{- $tasks := include "stowage.tasks" . | fromJson }}
{{- $hosts := list }}
{{- /* A disabled owner's exports stay. */}}
{{- range and (not $tasks.onStorageHosts) (include "stowage.allOwners" . | fromJsonArray) | default list }}
  {{- $labels := list }}
  {{- range $label, $value := .nodeSelector }}{{ $labels = append $labels (print $label "=" $value) }}{{ end }}
  {{- $hosts = append $hosts (join "," $labels) }}
{{- end }}
{{- $env := dict }}
{{- with $hosts }}{{ $_ := set $env "STOWAGE_EXCLUDED_NODES" (join ";" .) }}{{ end }}
{{- with $tasks.allowedNetworks }}{{ $_ := set $env "STOWAGE_ALLOWED_NETWORKS" (join "," .) }}{{ end }}
{{- with $tasks.deniedNetworks }}{{ $_ := set $env "STOWAGE_DENIED_NETWORKS" (join "," .) }}{{ end }}
{{- toJson $env }}
{{- end }}

{{/* Takes a range or an address, and returns a range. */}}
{{- define "stowage.range" -}}
{{ . }}{{ if not (contains "/" .) }}/{{ contains ":" . | ternary 128 32 }}{{ end }}
{{- end }}

{{/* The egress rules of the tasks' NetworkPolicy. */}}
{{- define "stowage.egress" -}}
{{- $tasks := include "stowage.tasks" . | fromJson }}
{{- /* These are the ranges from which an HTTP input may not come either. */}}
{{- $closed := list "0.0.0.0/8" "10.0.0.0/8" "100.64.0.0/10" "127.0.0.0/8" "169.254.0.0/16" "172.16.0.0/12" "192.168.0.0/16"
    "198.18.0.0/15" "224.0.0.0/3" "64:ff9b::/96" "fc00::/7" "fe80::/10" "ff00::/8" }}
{{- range $tasks.deniedNetworks }}{{ $closed = append $closed (include "stowage.range" .) }}{{ end }}
{{- range include "stowage.allOwners" . | fromJsonArray }}
  {{- range compact (list .nfs .nvme) }}
    {{- if regexMatch "^[0-9.]+$|:" .host }}{{ $closed = append $closed (include "stowage.range" .host) }}{{ end }}
  {{- end }}
{{- end -}}
# A node may have a name server of its own, at any address.
- ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
{{- range $all := list "0.0.0.0/0" "::/0" }}
{{- if not (has $all $closed) }}
- to:
    - ipBlock:
        cidr: {{ quote $all }}
        except:
          {{- range uniq $closed }}
          {{- if eq (contains ":" .) (contains ":" $all) }}
          - {{ quote . }}
          {{- end }}
          {{- end }}
{{- end }}
{{- end }}
{{- range $tasks.allowedNetworks }}
{{- $port := regexMatch "^([0-9.]+|\\[.*\\]):[0-9]+$" . | ternary (regexFind ":[0-9]+$" .) "" }}
- to: [{ipBlock: {cidr: {{ trimSuffix $port . | trimAll "[]" | include "stowage.range" | quote }}}}]
  {{- with $port }}
  ports: [{protocol: TCP, port: {{ trimPrefix ":" . }}}]
  {{- end }}
{{- end }}
{{- with $tasks.extraEgress }}
{{ toYaml . }}
{{- end }}
{{- end }}
