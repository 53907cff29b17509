{{- $tasks := include "stowage.tasks" . | fromJson }}
{{- $namespaces := include "stowage.jobsNamespaces" . | fromJsonArray }}
{{- $name := include "stowage.tasksNamespace" . }}
{{- if and (has $name $namespaces) (ne $name .Release.Namespace) (include "stowage.mayOwnNamespace" (list . $name)) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  labels:
    pod-security.kubernetes.io/enforce: {{ $tasks.podSecurity }}
  annotations:
    # A kept workspace may hold the only copy of a result.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}
{{- range and $tasks.networkPolicy $namespaces | default list }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "stowage.globalName" $ }}
  namespace: {{ quote . }}
  labels: {{- include "stowage.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchExpressions: [{key: stowage.dev/task-id, operator: Exists}]
  policyTypes: [Ingress, Egress]
  egress: {{- include "stowage.egress" $ | nindent 4 }}
{{- end }}
