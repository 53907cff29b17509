{{- if .Values.webhook.enabled }}
{{- $id := list . "webhook" }}
{{- $host := printf "stowage-webhook.%s.svc" .Release.Namespace }}
{{- $certManager := .Values.webhook.certManager }}
{{- $caBundle := "" }}
{{- if $certManager.enabled }}
{{- if not $certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
spec:
  selfSigned: {}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
spec:
  secretName: stowage-webhook
  dnsNames: [{{ $host }}]
  issuerRef: {{- $certManager.issuerRef | default (dict "kind" "Issuer" "name" "stowage-webhook") | toYaml | nindent 4 }}
{{- else }}
{{- /* A new certificate at each upgrade would go untrusted until the Pods saw it. */}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace "stowage-webhook").data }}
{{- if not $data }}
  {{- $ca := genCA "stowage-webhook-ca" 3650 }}
  {{- $pair := genSignedCert "stowage-webhook" nil (list $host) 3650 $ca }}
  {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $caBundle = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
---
{{- $namespaces := append (include "stowage.jobsNamespaces" . | fromJsonArray) .Release.Namespace | uniq }}
{{- $marks := include "stowage.hook" (dict "root" . "path" "/marks" "caBundle" $caBundle) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "stowage.globalName" . }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
  {{- if $certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/stowage-webhook
  {{- end }}
webhooks:
  - name: config.stowage.dev
    {{- include "stowage.hook" (dict "root" . "path" "/config" "caBundle" $caBundle) | nindent 4 }}
    # A bad ConfigMap can keep the webhook from starting, and must still be mended.
    failurePolicy: Ignore
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote .Release.Namespace }}
    matchConditions:
      - name: read-by-stowage
        expression: request.name in ["stowage-defaults", "stowage-configs"]

  - name: namespaces.stowage.dev
    {{- include "stowage.hook" (dict "root" . "path" "/namespaces" "caBundle" $caBundle) | nindent 4 }}
    # The webhook may itself be in the namespace, and have gone with it.
    failurePolicy: Ignore
    rules:
      - {operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [namespaces]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ include "stowage.jobsNamespaces" . }}}

  # Objects that have a task's label, before or after the change.
  - name: ownership.stowage.dev
    {{- $marks | nindent 4 }}
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, persistentvolumeclaims, persistentvolumes]}
      - {operations: [CREATE, UPDATE], apiGroups: [stowage.dev], apiVersions: [v1alpha1], resources: [volumes, snapshots]}
    objectSelector:
      matchExpressions:
        - {key: stowage.dev/task-id, operator: Exists}
    {{- include "stowage.hook.scope" $namespaces | nindent 4 }}
      - name: not-by-stowage
        expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:stowage-cluster"

  # Marks that no selector can see: those without the label, and those in a
  # template, which a trusted controller would copy into Pods and claims.
  - name: templates.stowage.dev
    {{- $marks | nindent 4 }}
    failurePolicy: Ignore
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs]}
      - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, replicasets, statefulsets, daemonsets]}
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, replicationcontrollers, persistentvolumeclaims, persistentvolumes]}
      - {operations: [CREATE, UPDATE], apiGroups: [stowage.dev], apiVersions: [v1alpha1], resources: [volumes, snapshots]}
    {{- include "stowage.hook.scope" $namespaces | nindent 4 }}
      - name: not-judged-above
        expression: >-
          !(request.resource.resource in ["jobs", "pods", "persistentvolumeclaims", "persistentvolumes", "volumes", "snapshots"] &&
            object.metadata.?labels[?"stowage.dev/task-id"].hasValue())
      - name: marked
        expression: >-
          {{- include "stowage.hook.marked" . | nindent 10 }}
{{- end }}
