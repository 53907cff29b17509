{{/*
What follows from the configuration in the values. A template can return only
text, so these return JSON, or "true" and "" for yes and no. No value passes
through tpl, which is why a document's own Go templates survive.
*/}}

{{/* The Funnel-style sections that are set. */}}
{{- define "stowage.legacy" -}}
{{- $sections := dict }}
{{- range list "Kubernetes" "Worker" "GenericS3" "LocalStorage" "HTTPStorage" "Server" }}
  {{- if get $.Values . }}{{ $_ := set $sections . (get $.Values .) }}{{ end }}
{{- end }}
{{- toJson $sections }}
{{- end }}

{{- define "stowage.documentKey" -}}
{{ get .Values.stowageDefaults "service.policyGroup" | default "storage" }}.yaml
{{- end }}

{{/* The data of stowage-defaults. An entry of stowageDefaults wins over any other value. */}}
{{- define "stowage.defaults" -}}
{{- $temporal := .Values.temporal }}
{{- $entries := deepCopy .Values.stowageDefaults }}
{{- range $key, $value := dict
    "temporal.address" $temporal.address
    "temporal.namespace" $temporal.namespace
    "temporal.uiURL" $temporal.uiURL
    "temporal.tls.enabled" $temporal.tls.enabled
    "temporal.tls.serverName" $temporal.tls.serverName
    "volumes.enabled" (not (empty (or .Values.storageOwners .Values.storageNode)))
    (include "stowage.documentKey" .) (include "stowage.legacy" . | fromJson) }}
  {{- if and $value (not (hasKey $entries $key)) }}{{ $_ := set $entries $key $value }}{{ end }}
{{- end }}
{{- if has (get $entries "volumes.enabled" | toString | trim | lower) (list "true" "t" "1") }}
  {{- $_ := set $entries "volumes.keyNamespace" (include "stowage.keyNamespace" .) }}
  {{- $_ := set $entries "volumes.formerKeyNamespaces" (include "stowage.formerKeyNamespaces" . | fromJsonArray | join ",") }}
{{- end }}
{{- $data := dict }}
{{- range $key, $value := $entries }}
  {{- if kindIs "map" $value }}
    {{- $value = printf "%s\n" (toYaml $value) }}
  {{- else if not (kindIs "string" $value) }}
    {{- /* toString would write a large number with an exponent. */}}
    {{- $value = toJson $value }}
  {{- end }}
  {{- $_ := set $data $key $value }}
{{- end }}
{{- toJson $data }}
{{- end }}

{{/* Takes a map, and spells its keys one way, since the document accepts several. */}}
{{- define "stowage.fold" -}}
{{- $folded := dict }}
{{- if kindIs "map" . }}
  {{- range $key, $value := . }}{{ $_ := set $folded (lower $key | replace "_" "") $value }}{{ end }}
{{- end }}
{{- toJson $folded }}
{{- end }}

{{/* The storage document, folded. */}}
{{- define "stowage.document" -}}
{{- $key := include "stowage.documentKey" . }}
{{- $document := get (include "stowage.defaults" . | fromJson) $key | fromYaml }}
{{- with $document.Error }}{{ fail (printf "stowageDefaults: %s is not a YAML map: %s" $key .) }}{{ end }}
{{- include "stowage.fold" $document }}
{{- end }}

{{/* The Kubernetes section of the document and of each profile, folded. */}}
{{- define "stowage.policies" -}}
{{- $document := include "stowage.document" . | fromJson }}
{{- $base := include "stowage.fold" $document.kubernetes | fromJson }}
{{- $policies := list $base }}
{{- range $document.profiles }}
  {{- $profile := include "stowage.fold" . | fromJson }}
  {{- $policies = append $policies (merge (include "stowage.fold" $profile.kubernetes | fromJson) $base) }}
{{- end }}
{{- toJson $policies }}
{{- end }}

{{/* What the installed release has noted about its rights, in the annotations of stowage-defaults. */}}
{{- define "stowage.installed" -}}
{{- $notes := lookup "v1" "ConfigMap" .Release.Namespace "stowage-defaults" | dig "metadata" "annotations" dict }}
{{- /* With --reuse-values, a value that the installed chart lacked is absent. */}}
{{- dig "keepFormerRights" true .Values.rbac | ternary $notes dict | toJson }}
{{- end }}

{{/* Every namespace in which a task may have objects. */}}
{{- define "stowage.jobsNamespaces" -}}
{{- $namespaces := .Values.rbac.jobsNamespaces }}
{{- range get (include "stowage.installed" . | fromJson) "stowage.dev/jobs-namespaces" | default "[]" | fromJsonArray }}
  {{- /* The Role goes with its namespace, and reading it takes no cluster-wide right. */}}
  {{- if lookup "rbac.authorization.k8s.io/v1" "Role" . (print (include "stowage.globalName" $) ".tasks") }}
    {{- $namespaces = append $namespaces . }}
  {{- end }}
{{- end }}
{{- range include "stowage.policies" . | fromJsonArray }}
  {{- $namespaces = append $namespaces (coalesce .jobsnamespace .namespace (include "stowage.tasksNamespace" $)) }}
{{- end }}
{{- $namespaces | uniq | sortAlpha | toJson }}
{{- end }}

{{- define "stowage.makesVolumes" -}}
{{- $needed := get (include "stowage.installed" . | fromJson) "stowage.dev/persistent-volumes" }}
{{- range include "stowage.policies" . | fromJsonArray }}
  {{- $storage := include "stowage.fold" .storage | fromJson }}
  {{- $needed = or $needed $storage.persistentvolumetemplates $storage.datasets $storage.allowedsnapshots (and (not $storage) .pvtemplate) }}
{{- end }}
{{- $choice := toString .Values.rbac.persistentVolumes }}
{{- if or (eq $choice "true") (and (eq $choice "auto") $needed) }}true{{ end }}
{{- end }}

{{- define "stowage.servesTES" -}}
{{- $server := include "stowage.fold" (include "stowage.document" . | fromJson).server | fromJson }}
{{- $open := has (get .Values.stowageDefaults "server.allowUnauthenticated" | toString | lower) (list "true" "t" "1") }}
{{- $choice := toString .Values.server.enabled }}
{{- if or (eq $choice "true") (and (eq $choice "auto") (or $open $server.basicauth $server.oidcauth)) }}true{{ end }}
{{- end }}

{{- define "stowage.components" -}}
{{- $components := list "control" "cluster" }}
{{- if include "stowage.servesTES" . }}{{ $components = append $components "server" }}{{ end }}
{{- if .Values.webhook.enabled }}{{ $components = append $components "webhook" }}{{ end }}
{{- if include "stowage.servesVolumes" . }}{{ $components = append $components "node" }}{{ end }}
{{- range include "stowage.owners" . | fromJsonArray }}{{ $components = append $components (print "storage-" .name) }}{{ end }}
{{- toJson $components }}
{{- end }}
