{{- $data := include "stowage.defaults" . | fromJson }}
{{- $tasks := include "stowage.tasksNamespace" . }}
{{- if ne $tasks .Release.Namespace }}{{ $_ := set $data "service.jobsNamespace" $tasks }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "stowage.metadata" (list . "defaults") | nindent 2 }}
  annotations:
    stowage.dev/jobs-namespaces: {{ include "stowage.jobsNamespaces" . | quote }}
    stowage.dev/tasks-namespace: {{ include "stowage.tasksNamespace" . | quote }}
    stowage.dev/persistent-volumes: {{ include "stowage.makesVolumes" . | quote }}
data: {{- toYaml $data | printf "%s\n" | nindent 2 }}
