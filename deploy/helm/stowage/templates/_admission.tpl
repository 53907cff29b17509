{{/* What the webhooks share. Takes a dict of root, path and caBundle. */}}
{{- define "stowage.hook" -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: 5
clientConfig:
  service: {name: stowage-webhook, namespace: {{ quote .root.Release.Namespace }}, path: {{ .path }}}
  {{- with .caBundle }}
  caBundle: {{ . }}
  {{- end }}
{{- end }}

{{/*
Limits a webhook to one release's objects. Takes its namespaces. No namespace
selector applies to a PV, so that goes by the claim that it was made for.
*/}}
{{- define "stowage.hook.scope" -}}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
matchConditions:
  - name: of-this-release
    expression: >-
      request.resource.resource != "persistentvolumes" || [object, oldObject].exists(o, o != null && (
        o.metadata.?annotations[?"stowage.dev/claim"].orValue("").split("/")[0] in {{ toJson . }} ||
        o.spec.?claimRef[?"namespace"].orValue("") in {{ toJson . }}))
{{- end }}

{{/*
CEL: whether the object, or a template in it, has anything that may be a mark.
The API server works this out, so no other workload ever waits for the webhook.
*/}}
{{- define "stowage.hook.marked" -}}
[object, oldObject].exists(o, o != null &&
  ([o, o.?spec.?template.orValue({}), o.?spec.?jobTemplate.orValue({}), o.?spec.?jobTemplate.?spec.?template.orValue({})] +
    o.?spec.?volumeClaimTemplates.orValue([])).exists(t,
      t.?metadata.?labels.orValue({}).exists(key, key.startsWith("stowage.dev/")) ||
      t.?metadata.?annotations.orValue({}).exists(key, key.startsWith("stowage.dev/")) ||
      t.?spec.?volumes.orValue([]).exists(v,
        v.?ephemeral.?volumeClaimTemplate.?metadata.?labels.orValue({}).exists(key, key.startsWith("stowage.dev/"))) ||
      (t.?spec.?containers.orValue([]) + t.?spec.?initContainers.orValue([])).exists(c,
        c.?env.orValue([]).exists(variable, variable.name == "STOWAGE_STORAGE_PLAN"))))
{{- end }}
