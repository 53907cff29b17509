{{- /* A rule in the CRD cannot tell a request to scale from a manifest, in which 0 means 3. */}}
{{- if include "stowage.servesSets" . }}
{{- $name := print (include "stowage.globalName" .) ".scale" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [stowage.dev], apiVersions: ["*"], resources: [volumesets/scale]}
  validations:
    - expression: object.?spec.?replicas.orValue(0) != 0
      message: "a volume set cannot be scaled to 0; to stop its Pods and keep its data, set spec.suspend to true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
