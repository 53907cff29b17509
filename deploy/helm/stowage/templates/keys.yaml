{{- $name := include "stowage.keyNamespace" . }}
{{- if and (include "stowage.servesVolumes" .) (not (get .Values.stowageDefaults "volumes.keyNamespace")) (include "stowage.mayOwnNamespace" (list . $name)) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  annotations:
    # Encrypted volumes outlive the release, and are lost without their keys.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}
