{{/*
The metadata of an object for monitoring, or nothing if it is turned off. Takes a dict of
  root    $
  kind    the Prometheus operator's kind whose CRD turns it on by default
  name    its component
  switch  its key under monitoring in the values
  labels  more labels, if it has any
*/}}
{{- define "stowage.monitoring.metadata" -}}
{{- /* An upgrade with --reuse-values may have no such section. */}}
{{- $values := .root.Values.monitoring | default dict }}
{{- $choice := dig .switch "auto" $values | toString }}
{{- $served := .root.Capabilities.APIVersions.Has (print "monitoring.coreos.com/v1/" .kind) }}
{{- if or (eq $choice "true") (and (eq $choice "auto") $served) }}
{{- $metadata := include "stowage.metadata" (list .root .name) | fromYaml }}
{{- $_ := mergeOverwrite $metadata.labels (.labels | default dict) ($values.labels | default dict) -}}
metadata: {{- toYaml $metadata | nindent 2 }}
{{- end }}
{{- end }}
