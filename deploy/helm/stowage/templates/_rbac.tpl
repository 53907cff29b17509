{{/*
A role with its binding. Takes a dict of
  root        $
  name        the name of both
  namespace   where they lie; without one they are cluster-wide
  components  whose accounts get the role
  rules       the role's rules, as YAML
*/}}
{{- define "stowage.grant" -}}
{{- $ := .root }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" .name "labels" (include "stowage.labels" $ | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  {{- range .components }}
  - {kind: ServiceAccount, name: stowage-{{ . }}, namespace: {{ quote $.Release.Namespace }}}
  {{- end }}
{{- end }}

{{/* Following the two ConfigMaps, and saying so when one is refused. */}}
{{- define "stowage.rules.config" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [stowage-defaults, stowage-configs]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}

{{/* Reading the image of its own Pod, whose name is not known in advance. */}}
{{- define "stowage.rules.control" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [get]
{{- end }}

{{/* Finding the tasks that have storage in a namespace that is to be deleted. */}}
{{- define "stowage.rules.webhook" -}}
- {apiGroups: [batch], resources: [jobs], verbs: [list]}
{{- end }}

{{/* `stowage doctor` checks the same list. */}}
{{- define "stowage.rules.tasks" -}}
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create, get, list, watch, patch, delete]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [create, get, list, watch, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, delete]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [limitranges, resourcequotas]
  verbs: [list]
# In a Role, this reaches only the Role's own namespace.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
{{- if include "stowage.usesKueue" . }}
- {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
- {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [get]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list]}
{{- end }}
{{- end }}

{{/* Whoever installs the chart must hold the rights that it grants, so it grants none for a Kueue that is not there. */}}
{{- define "stowage.usesKueue" -}}
{{- $found := or (.Capabilities.APIVersions.Has "kueue.x-k8s.io/v1beta2") (.Capabilities.APIVersions.Has "kueue.x-k8s.io/v1beta1") }}
{{- if eq (toString .Values.rbac.kueue) "true" | or (and $found (eq (toString .Values.rbac.kueue) "auto")) }}true{{ end }}
{{- end }}

{{/* Only the sweep lists. */}}
{{- define "stowage.rules.volumes" -}}
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [create, get, list, delete]
{{- end }}

{{- define "stowage.rules.classes" -}}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list]}
{{- if include "stowage.usesKueue" . }}
- {apiGroups: [kueue.x-k8s.io], resources: [workloadpriorityclasses], verbs: [get]}
{{- end }}
{{- end }}

{{/* Provisioning ZFS volumes for the claims of every namespace. */}}
{{- define "stowage.rules.zfs" -}}
- {apiGroups: [stowage.dev], resources: [volumes, snapshots], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [stowage.dev], resources: [storagenodes], verbs: [get, list, watch, patch]}
- {apiGroups: [stowage.dev], resources: [volumes/status, snapshots/status, storagenodes/status], verbs: [update]}
- {apiGroups: [stowage.dev], resources: [backups, volumemoves], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [stowage.dev], resources: [backups/status, volumemoves/status, volumeschedules/status], verbs: [update]}
- {apiGroups: [stowage.dev], resources: [volumeschedules], verbs: [get, list, watch]}
- {apiGroups: [stowage.dev], resources: [backupstores], verbs: [get, list]}
- {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [update]}
- {apiGroups: [""], resources: [nodes, namespaces], verbs: [get]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [volumes.stowage.dev, snapshots.stowage.dev, backups.stowage.dev], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
- {apiGroups: [storage.k8s.io], resources: [volumeattributesclasses], verbs: [get]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch, patch]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments/status], verbs: [update]}
{{- end }}

{{- define "stowage.rules.volumeSnapshots" -}}
- {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots, volumesnapshotclasses], verbs: [get]}
- {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents], verbs: [get, list, watch, patch]}
- {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents/status], verbs: [update]}
{{- end }}

{{- define "stowage.rules.capacity" -}}
- {apiGroups: [storage.k8s.io], resources: [csistoragecapacities], verbs: [list, watch, create, patch, delete]}
{{- end }}

{{- define "stowage.rules.keys" -}}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, create, update, delete]}
{{- end }}

{{/* Takes the owner's name. */}}
{{- define "stowage.rules.agent" -}}
- {apiGroups: [stowage.dev], resources: [storagenodes], verbs: [get]}
- {apiGroups: [stowage.dev], resources: [storagenodes/status], resourceNames: [{{ quote . }}], verbs: [update]}
- {apiGroups: [stowage.dev], resources: [volumes, snapshots, backups, volumemoves], verbs: [get, list]}
- {apiGroups: [stowage.dev], resources: [volumes/status, snapshots/status, backups/status, volumemoves/status], verbs: [update]}
- {apiGroups: [stowage.dev], resources: [backupstores], verbs: [get]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get]}
{{- end }}

{{- define "stowage.rules.agentKeys" -}}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- end }}

{{- define "stowage.rules.node" -}}
- {apiGroups: [stowage.dev], resources: [volumes], verbs: [get, list]}
- {apiGroups: [stowage.dev], resources: [storagenodes], verbs: [get, list]}
- {apiGroups: [stowage.dev], resources: [volumes/status], verbs: [update]}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get]}
{{- end }}

{{- define "stowage.servesSets" -}}
{{- if has (get (include "stowage.defaults" . | fromJson) "volumeSets.enabled" | trim | lower) (list "true" "t" "1") }}true{{ end }}
{{- end }}

{{- define "stowage.rules.sets" -}}
- {apiGroups: [stowage.dev], resources: [volumesets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [stowage.dev], resources: [volumesets/status, volumesets/finalizers], verbs: [update]}
- {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, delete]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, patch, delete]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
{{- end }}
