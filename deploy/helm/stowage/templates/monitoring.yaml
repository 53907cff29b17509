{{- with include "stowage.monitoring.metadata" (dict "root" . "kind" "PodMonitor" "name" "metrics" "switch" "podMonitor") }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ . }}
spec:
  selector:
    matchLabels: {{- omit (include "stowage.selector" (list $ "any") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- with include "stowage.monitoring.metadata" (dict "root" . "kind" "PrometheusRule" "name" "alerts" "switch" "alerts") }}
{{- $rules := $.Files.Get "alerts.yaml" | replace `namespace=~".*"` (printf "namespace=%q" $.Release.Namespace) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ . }}
spec: {{- fromYaml $rules | toYaml | nindent 2 }}
{{- end }}
