{{- $global := include "stowage.globalName" . }}

{{- include "stowage.grant" (dict "root" . "name" "stowage-config" "namespace" .Release.Namespace
    "components" (include "stowage.components" . | fromJsonArray) "rules" (include "stowage.rules.config" .)) }}

{{- include "stowage.grant" (dict "root" . "name" "stowage-control" "namespace" .Release.Namespace
    "components" (list "control") "rules" (include "stowage.rules.control" .)) }}

{{- range include "stowage.jobsNamespaces" . | fromJsonArray }}
{{- include "stowage.grant" (dict "root" $ "name" (print $global ".tasks") "namespace" .
    "components" (list "cluster") "rules" (include "stowage.rules.tasks" $)) }}
{{- if $.Values.webhook.enabled }}
{{- include "stowage.grant" (dict "root" $ "name" (print $global ".webhook") "namespace" .
    "components" (list "webhook") "rules" (include "stowage.rules.webhook" $)) }}
{{- end }}
{{- end }}

{{- if include "stowage.makesVolumes" . }}
{{- include "stowage.grant" (dict "root" . "name" (print $global ".volumes")
    "components" (list "cluster") "rules" (include "stowage.rules.volumes" .)) }}
{{- end }}

{{- if .Values.rbac.storageClasses }}
{{- include "stowage.grant" (dict "root" . "name" (print $global ".classes")
    "components" (list "cluster") "rules" (include "stowage.rules.classes" .)) }}
{{- end }}

{{- if include "stowage.servesVolumes" . }}
{{- include "stowage.grant" (dict "root" . "name" (print $global ".zfs")
    "components" (list "cluster") "rules" (include "stowage.rules.zfs" .)) }}
{{- include "stowage.grant" (dict "root" . "name" "stowage-capacity" "namespace" .Release.Namespace
    "components" (list "cluster") "rules" (include "stowage.rules.capacity" .)) }}
{{- range include "stowage.keyNamespaces" . | fromJsonArray }}
{{- include "stowage.grant" (dict "root" $ "name" (print $global ".keys") "namespace" .
    "components" (list "cluster") "rules" (include "stowage.rules.keys" $)) }}
{{- end }}
{{- end }}

{{- if include "stowage.servesSets" . }}
{{- include "stowage.grant" (dict "root" . "name" (print $global ".sets")
    "components" (list "cluster") "rules" (include "stowage.rules.sets" .)) }}
{{- end }}
