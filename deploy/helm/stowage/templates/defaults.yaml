apiVersion: v1
kind: ConfigMap
metadata: {{- include "stowage.metadata" (list . "defaults") | nindent 2 }}
data: {{- include "stowage.defaults" . | fromJson | toYaml | printf "%s\n" | nindent 2 }}
