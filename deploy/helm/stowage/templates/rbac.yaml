{{- $global := include "stowage.globalName" . }}

{{- include "stowage.grant" (dict "root" . "name" "stowage-config" "namespace" .Release.Namespace
    "components" (include "stowage.components" . | fromJsonArray) "rules" (include "stowage.rules.config" .)) }}

{{- include "stowage.grant" (dict "root" . "name" "stowage-control" "namespace" .Release.Namespace
    "components" (list "control") "rules" (include "stowage.rules.control" .)) }}

{{- range include "stowage.jobsNamespaces" . | fromJsonArray }}
{{- include "stowage.grant" (dict "root" $ "name" (print $global ".tasks") "namespace" .
    "components" (list "cluster") "rules" (include "stowage.rules.tasks" $)) }}
{{- end }}

{{- if include "stowage.makesVolumes" . }}
{{- include "stowage.grant" (dict "root" . "name" (print $global ".volumes")
    "components" (list "cluster") "rules" (include "stowage.rules.volumes" .)) }}
{{- end }}

{{- $settings := include "stowage.defaults" . | fromJson }}
{{- $on := list "true" "t" "1" }}
{{- if has (get $settings "volumes.enabled" | trim | lower) $on }}
{{- include "stowage.grant" (dict "root" . "name" (print $global ".zfs")
    "components" (list "cluster") "rules" (include "stowage.rules.zfs" .)) }}
{{- include "stowage.grant" (dict "root" . "name" (print $global ".keys")
    "namespace" (get $settings "volumes.keyNamespace" | default .Release.Namespace)
    "components" (list "cluster") "rules" (include "stowage.rules.keys" .)) }}
{{- end }}

{{- if has (get $settings "volumeSets.enabled" | trim | lower) $on }}
{{- include "stowage.grant" (dict "root" . "name" (print $global ".sets")
    "components" (list "cluster") "rules" (include "stowage.rules.sets" .)) }}
{{- end }}
