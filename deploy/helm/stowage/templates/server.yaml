{{- if include "stowage.servesTES" . }}
{{- $server := .Values.server }}
{{- $args := list "server" "--set=server.listen=:8000" }}
{{- $secrets := dict }}
{{- with $server.tlsSecret }}
  {{- $_ := set $secrets "server-tls" . }}
  {{- $args = append $args "--set=server.tlsCertFile=/etc/stowage/server-tls/tls.crt" }}
  {{- $args = append $args "--set=server.tlsKeyFile=/etc/stowage/server-tls/tls.key" }}
{{- end }}
{{- with $server.passwordsSecret }}{{ $_ := set $secrets "passwords" . }}{{ end }}
{{ include "stowage.workload" (dict "root" . "name" "server" "args" $args "port" 8000 "secrets" $secrets "temporal" true) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stowage.metadata" (list . "server") | nindent 2 }}
  {{- with $server.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $server.service.type }}
  selector: {{- include "stowage.selector" (list . "server") | nindent 4 }}
  ports:
    - {name: tes, port: {{ $server.service.port }}, targetPort: api}
{{- end }}
