{{- range list "control" "cluster" }}
---
{{ include "stowage.workload" (dict "root" $ "name" . "args" (list "worker" (print "--pool=" .)) "temporal" true) }}
{{- end }}
