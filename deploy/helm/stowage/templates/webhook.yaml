{{- if .Values.webhook.enabled }}
{{- $args := list "webhook" "--set=admissionController.webHook.listen=:9443" "--set=admissionController.webHook.certDir=/etc/stowage/webhook" }}
{{ include "stowage.workload" (dict "root" . "name" "webhook" "args" $args "port" 9443 "secrets" (dict "webhook" "stowage-webhook") "temporal" false) }}
---
apiVersion: v1
kind: Service
metadata: {{- include "stowage.metadata" (list . "webhook") | nindent 2 }}
spec:
  selector: {{- include "stowage.selector" (list . "webhook") | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: api}
{{- end }}
