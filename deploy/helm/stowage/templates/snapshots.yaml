{{- /* An upgrade with --reuse-values may have no such section. */}}
{{- $values := .Values.volumeSnapshots | default dict }}
{{- $choice := dig "enabled" "auto" $values | toString }}
{{- $served := .Capabilities.APIVersions.Has "snapshot.storage.k8s.io/v1/VolumeSnapshotClass" }}
{{- if and (include "stowage.servesVolumes" .) (or (eq $choice "true") (and (eq $choice "auto") $served)) }}
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: stowage
  labels: {{- merge (include "stowage.labels" . | fromYaml) ($values.labels | default dict) | toYaml | nindent 4 }}
  annotations:
    snapshot.storage.kubernetes.io/is-default-class: {{ dig "default" true $values | quote }}
driver: zfs.stowage.dev
deletionPolicy: {{ $values.deletionPolicy | default "Delete" }}

{{- include "stowage.grant" (dict "root" . "name" (print (include "stowage.globalName" .) ".volumesnapshots")
    "components" (list "cluster") "rules" (include "stowage.rules.volumeSnapshots" .)) }}
{{- end }}
