{{- $name := include "stowage.keyNamespace" . }}
{{- $live := lookup "v1" "Namespace" "" $name }}
{{- $own := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) .Release.Name }}
{{- if and (include "stowage.servesVolumes" .) (not (get .Values.stowageDefaults "volumes.keyNamespace")) (or $own (not $live)) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  annotations:
    # Encrypted volumes outlive the release, and are lost without their keys.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}
