{{/* What every Pod of the chart shares. */}}
{{- define "stowage.podSettings" -}}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
One component: its account, Deployment and disruption budget. Takes a dict of
  root      $
  name      the component, which is also its section of the values
  args      the command line
  port      the port that its Service sends to, if it has one
  secrets   a folder under /etc/stowage for each Secret to mount
  temporal  whether it connects to Temporal
Ports and paths stay out of stowage-defaults: they hold only inside these Pods,
and the command line reads that ConfigMap from outside. Those for Temporal are
variables, so that a command run by kubectl exec connects as its Pod does.
*/}}
{{- define "stowage.workload" -}}
{{- $ := .root }}
{{- $id := list $ .name }}
{{- $own := get $.Values .name }}
{{- $temporal := $.Values.temporal }}
{{- $devServer := and .temporal $temporal.devServer.enabled }}
{{- $args := append .args "--set=health.listen=:8081" }}
{{- $env := dict }}
{{- $secrets := .secrets | default dict }}
{{- $annotations := deepCopy $.Values.podAnnotations }}
{{- if .temporal }}
  {{- $_ := set $annotations "checksum/temporal" (omit $temporal "uiURL" "devServer" | toJson | sha256sum) }}
  {{- with $temporal.tls.caSecret }}
    {{- $_ := set $secrets "temporal-ca" . }}
    {{- $_ := set $env "TEMPORAL_TLS_SERVER_CA_CERT_PATH" "/etc/stowage/temporal-ca/ca.crt" }}
  {{- end }}
  {{- with $temporal.tls.clientSecret }}
    {{- $_ := set $secrets "temporal-client" . }}
    {{- $_ := set $env "TEMPORAL_TLS_CLIENT_CERT_PATH" "/etc/stowage/temporal-client/tls.crt" }}
    {{- $_ := set $env "TEMPORAL_TLS_CLIENT_KEY_PATH" "/etc/stowage/temporal-client/tls.key" }}
  {{- end }}
  {{- with $temporal.apiKeySecret }}
    {{- $_ := set $secrets "temporal-key" . }}
    {{- $_ := set $env "STOWAGE_TEMPORAL_API_KEY_FILE" "/etc/stowage/temporal-key/apiKey" }}
  {{- end }}
  {{- if $devServer }}
    {{- /* The Service's variable works with or without cluster DNS. The brackets suit either IP family. */}}
    {{- $_ := set $env "TEMPORAL_ADDRESS" "[$(STOWAGE_TEMPORAL_SERVICE_HOST)]:7233" }}
  {{- end }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "stowage.selector" $id | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "stowage.selector" $id | fromYaml) $.Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml $annotations | nindent 8 }}
    spec:
      {{- include "stowage.podSettings" $ | nindent 6 }}
      serviceAccountName: stowage-{{ .name }}
      enableServiceLinks: {{ $devServer }}
      # A process takes up to 25 s to finish its work in progress.
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "stowage.selector" $id | nindent 14 }}
      containers:
        # The control pool finds the tasks' worker image by this name.
        - name: stowage
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: {{- toYaml $args | nindent 12 }}
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- range $name, $value := $env }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8081}
            {{- with .port }}
            - {name: api, containerPort: {{ . }}}
            {{- end }}
          # A process waits two minutes for Temporal before it answers any probe.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if .port }}
          # Requests keep arriving until every node has dropped the endpoint.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext: {{- toYaml $.Values.securityContext | nindent 12 }}
      {{- with $secrets }}
          volumeMounts:
            {{- range $folder, $_ := . }}
            - {name: {{ $folder }}, mountPath: /etc/stowage/{{ $folder }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $folder, $secret := . }}
        - name: {{ $folder }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "stowage.metadata" $id | nindent 2 }}
spec:
  maxUnavailable: {{ $own.maxUnavailable }}
  # An outage of Temporal makes Pods unready, and must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "stowage.selector" $id | nindent 6 }}
{{- end }}
