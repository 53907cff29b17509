apiVersion: v1
kind: ConfigMap
metadata: {{- include "stowage.metadata" (list . "defaults") | nindent 2 }}
  annotations:
    stowage.dev/jobs-namespaces: {{ include "stowage.jobsNamespaces" . | quote }}
    stowage.dev/persistent-volumes: {{ include "stowage.makesVolumes" . | quote }}
data: {{- include "stowage.defaults" . | fromJson | toYaml | printf "%s\n" | nindent 2 }}
