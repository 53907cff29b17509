{{ include "stowage.workload" (dict "root" . "name" "control" "args" (list "worker" "--pool=control") "temporal" true) }}
---
{{- $namespaces := print "--set=service.otherJobsNamespaces=" (include "stowage.jobsNamespaces" . | fromJsonArray | join ",") }}
{{ include "stowage.workload" (dict "root" . "name" "cluster" "args" (list "worker" "--pool=cluster" $namespaces) "temporal" true) }}
