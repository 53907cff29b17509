{{/* Where encryption keys are kept. By default they have a namespace that outlives the release's. */}}
{{- define "stowage.keyNamespace" -}}
{{ get .Values.stowageDefaults "volumes.keyNamespace" | default (printf "%s-keys" (trunc 58 .Release.Namespace)) }}
{{- end }}

{{/*
The namespaces that may still hold keys, as JSON. The installed release's key namespace is one. The others
are those that the values name, or else those that the installed release names. Where
there is none to ask, the release's own namespace is assumed, which was version 1's default.
*/}}
{{- define "stowage.formerKeyNamespaces" -}}
{{- $key := "volumes.formerKeyNamespaces" }}
{{- $given := .Values.stowageDefaults }}
{{- $former := get $given $key | toString | replace "," " " | splitList " " }}
{{- with (lookup "v1" "ConfigMap" .Release.Namespace "stowage-defaults").data }}
  {{- $earlier := hasKey $given $key | ternary "" (get . $key) | splitList "," }}
  {{- range append $earlier (get . "volumes.keyNamespace" | default $.Release.Namespace) }}
    {{- if and . (lookup "v1" "Namespace" "" .) }}{{ $former = append $former . }}{{ end }}
  {{- end }}
{{- else }}
  {{- if not (or (hasKey $given $key) (get $given "volumes.keyNamespace")) }}{{ $former = list .Release.Namespace }}{{ end }}
{{- end }}
{{- without $former "" (include "stowage.keyNamespace" .) | uniq | sortAlpha | toJson }}
{{- end }}

{{/* Every namespace in which a key may be, as JSON. */}}
{{- define "stowage.keyNamespaces" -}}
{{- append (include "stowage.formerKeyNamespaces" . | fromJsonArray) (include "stowage.keyNamespace" .) | toJson }}
{{- end }}
