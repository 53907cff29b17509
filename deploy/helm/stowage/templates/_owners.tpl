{{/* Every storage owner, enabled or not, with its defaults. As JSON. */}}
{{- define "stowage.allOwners" -}}
{{- $owners := list }}
{{- range .Values.storageOwners | default (compact (list .Values.storageNode)) }}
  {{- $owner := deepCopy . }}
  {{- $guids := list }}
  {{- range .authoritativePoolGUIDs }}
    {{- if kindIs "float64" . }}
      {{- fail (printf "storage owner %s: put each of authoritativePoolGUIDs in quotes; as a number, a GUID loses its last digits" $owner.name) }}
    {{- end }}
    {{- $guid := toString . }}
    {{- if gt (printf "%020s" $guid) "18446744073709551615" }}
      {{- fail (printf "storage owner %s: the pool GUID %s has more than 64 bits; copy it from `zpool get guid`" $owner.name $guid) }}
    {{- end }}
    {{- $guids = append $guids $guid }}
  {{- end }}
  {{- $_ := set $owner "authoritativePoolGUIDs" $guids }}
  {{- $_ := set $owner "enabled" (dig "enabled" true .) }}
  {{- $_ := set $owner "nodeSelector" (.nodeSelector | default (dict "kubernetes.io/hostname" .name)) }}
  {{- $_ := set $owner "reachableFrom" (.reachableFrom | default (list .networkDomain)) }}
  {{- range $protocol, $port := dict "nfs" 2049 "nvme" 4420 }}
    {{- with get $owner $protocol }}{{ $_ := set . "port" (.port | default $port) }}{{ end }}
  {{- end }}
  {{- $owners = append $owners (merge $owner $.Values.storageAgent) }}
{{- end }}
{{- toJson $owners }}
{{- end }}

{{/* The enabled owners. It fails unless they can all work side by side. */}}
{{- define "stowage.owners" -}}
{{- $enabled := list }}
{{- $holders := dict }}
{{- range $owner := include "stowage.allOwners" . | fromJsonArray }}
  {{- /* A disabled owner keeps its record, and so its name and its pools. */}}
  {{- $claims := list (print "name " .name) }}
  {{- range .authoritativePoolGUIDs }}{{ $claims = append $claims (print "pool GUID " .) }}{{ end }}
  {{- if .enabled }}
    {{- include "stowage.checkOwner" (list $ $owner) }}
    {{- $enabled = append $enabled $owner }}
    {{- $claims = append $claims (print "nodeSelector " (toJson .nodeSelector)) }}
    {{- range compact (list .nfs .nvme) }}{{ $claims = append $claims (printf "endpoint %s:%d" (lower .host) (int .port)) }}{{ end }}
  {{- end }}
  {{- range $claim := $claims }}
    {{- with get $holders $claim }}
      {{- fail (printf "storageOwners: duplicate %s, in %s and in %s; each owner needs its own" $claim . $owner.name) }}
    {{- end }}
    {{- $_ := set $holders $claim $owner.name }}
  {{- end }}
{{- end }}
{{- toJson $enabled }}
{{- end }}

{{/* Takes (list $ owner). */}}
{{- define "stowage.checkOwner" -}}
{{- $owner := last . }}
{{- $place := printf "storage owner %s" $owner.name }}
{{- range list "authoritativePoolGUIDs" "networkDomain" }}
  {{- if not (get $owner .) }}{{ fail (printf "%s: set %s" $place .) }}{{ end }}
{{- end }}
{{- if not (or $owner.nfs $owner.nvme) }}{{ fail (printf "%s: it serves nothing; set nfs, nvme or both" $place) }}{{ end }}
{{- if and $owner.nfs (not $owner.poolMountRoot) }}{{ fail (printf "%s: nfs needs poolMountRoot, the folder where its pool is mounted" $place) }}{{ end }}
{{- range $name, $class := include "stowage.classes" (first .) | fromJson }}
  {{- if and (gt (len $owner.authoritativePoolGUIDs) 1) (eq (dig "parameters" "protocol" "nfs" $class) "nfs") }}
    {{- fail (printf "%s: it has several pools, and the NFS StorageClass %s is enabled, but an owner serves NFS from only one pool; give each pool an owner on a host of its own, or set storageClasses.%s.enabled=false" $place $name $name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The enabled StorageClasses, by name. */}}
{{- define "stowage.classes" -}}
{{- $classes := dict }}
{{- range $name, $class := .Values.storageClasses }}
  {{- if dig "enabled" true $class }}{{ $_ := set $classes $name $class }}{{ end }}
{{- end }}
{{- toJson $classes }}
{{- end }}

{{- define "stowage.servesVolumes" -}}
{{- if has (get (include "stowage.defaults" . | fromJson) "volumes.enabled" | trim | lower) (list "true" "t" "1") }}true
{{- else if include "stowage.owners" . | fromJsonArray }}
  {{- fail "stowageDefaults turns volumes.enabled off, so no storage owner would be used; remove that entry, or disable the owners" }}
{{- end }}
{{- end }}
