{{/*
The ConfigMaps have fixed names, so a namespace holds one release, and what lies
in it is plainly named stowage-<component>. What lies outside takes this name.
*/}}
{{- define "stowage.globalName" -}}
stowage.{{ .Release.Namespace }}.{{ .Release.Name }}
{{- end }}

{{- define "stowage.labels" -}}
app.kubernetes.io/name: stowage
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "stowage.selector" -}}
app.kubernetes.io/name: stowage
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "stowage.metadata" -}}
name: stowage-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "stowage.labels" (first .) | nindent 2 }}
  app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ namespace), and says whether that is the release's own or does not exist. */}}
{{- define "stowage.mayOwnNamespace" -}}
{{- $live := lookup "v1" "Namespace" "" (last .) }}
{{- $notes := dig "metadata" "annotations" dict $live }}
{{- $release := (first .).Release }}
{{- if or (not $live) (and (eq (get $notes "meta.helm.sh/release-name") $release.Name) (eq (get $notes "meta.helm.sh/release-namespace") $release.Namespace)) }}true{{ end }}
{{- end }}
