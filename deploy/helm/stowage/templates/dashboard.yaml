{{- with include "stowage.monitoring.metadata" (dict "root" . "kind" "PodMonitor" "name" "dashboard" "switch" "dashboard" "labels" (dict "grafana_dashboard" "1")) }}
{{- /* One Grafana may serve several installations, and refuses two dashboards with the same file name, UID or title. */}}
{{- $namespace := $.Release.Namespace }}
{{- $dashboard := $.Files.Get "dashboard.json" | fromJson }}
{{- $_ := set $dashboard "uid" (print "stowage-" (sha256sum $namespace | trunc 12)) }}
{{- $_ := set $dashboard "title" (printf "Stowage (%s)" $namespace) }}
{{- $_ := set (last $dashboard.templating.list) "current" (dict "text" $namespace "value" $namespace) }}
apiVersion: v1
kind: ConfigMap
{{ . }}
data:
  stowage-{{ $namespace }}.json: {{ toJson $dashboard | quote }}
{{- end }}
