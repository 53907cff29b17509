{{/*
The cache and the archive, as variables, in JSON. As settings they would be refused during an upgrade,
by Pods that do not know them yet. With --reuse-values, the values that the installed chart lacked are absent.
*/}}
{{- define "stowage.cacheEnv" -}}
{{- $cache := .Values.cache | default dict }}
{{- $class := $cache.storageClass }}
{{- range $name, $own := and (include "stowage.owners" . | fromJsonArray) (include "stowage.classes" . | fromJson) | default dict }}
  {{- if and (not $class) (eq (dig "parameters" "protocol" "nfs" $own) "nfs") }}{{ $class = $name }}{{ end }}
{{- end }}
{{- $env := dict "STOWAGE_CACHE_STORAGE_CLASS" $class "STOWAGE_CACHE_MAX_SIZE" ($cache.maxSize | default "100Gi") }}
{{- and $class (dig "enabled" true $cache) | empty | ternary dict $env | toJson }}
{{- end }}

{{- define "stowage.archiveEnv" -}}
{{- $archive := .Values.archive | default dict }}
{{- if and $archive.url $archive.claim }}{{ fail "archive.url and archive.claim each name an archive; keep only one" }}{{ end }}
{{- $env := dict }}
{{- range $name, $value := dict "URL" (empty $archive.claim | ternary $archive.url "file:///var/lib/stowage/archive")
    "ENDPOINT" $archive.endpoint "REGION" $archive.region "CREDENTIALS_SECRET" $archive.credentialsSecret "CLAIM" $archive.claim
    "EXPIRY" $archive.expiry "MAX_LOG_SIZE" $archive.maxLogSize }}
  {{- with $value }}{{ $_ := set $env (print "STOWAGE_ARCHIVE_" $name) . }}{{ end }}
{{- end }}
{{- or $archive.url $archive.claim | empty | ternary (omit $env "STOWAGE_ARCHIVE_EXPIRY" "STOWAGE_ARCHIVE_MAX_LOG_SIZE") $env | toJson }}
{{- end }}
