{{/*
The type and metadata of one of the Prometheus operator's objects, or nothing if
it is turned off. Takes a dict of
  root    $
  kind    its kind
  name    its component
  switch  its key under monitoring in the values
*/}}
{{- define "stowage.monitoring.header" -}}
{{- $version := "monitoring.coreos.com/v1" }}
{{- /* An upgrade with --reuse-values may have no such section. */}}
{{- $values := .root.Values.monitoring | default dict }}
{{- $choice := dig .switch "auto" $values | toString }}
{{- $served := .root.Capabilities.APIVersions.Has (printf "%s/%s" $version .kind) }}
{{- if or (eq $choice "true") (and (eq $choice "auto") $served) }}
{{- $metadata := include "stowage.metadata" (list .root .name) | fromYaml }}
{{- $_ := mergeOverwrite $metadata.labels ($values.labels | default dict) -}}
apiVersion: {{ $version }}
kind: {{ .kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
{{- end }}
{{- end }}
