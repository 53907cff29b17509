{{- define "stowage.pullSecrets" -}}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
The selector and Pod template of a component. Takes a dict of
  root        $
  name        the component
  args        the command line
  healthPort  the port of its probes and metrics
  port        the port that its Service sends to, if it has one
  secrets     a folder under /etc/stowage for each Secret to mount
  temporal    whether it connects to Temporal
  pod         more fields of the Pod, as YAML
  container   more fields of its container, as YAML
Ports and paths stay out of stowage-defaults: they hold only inside these Pods,
and the command line reads that ConfigMap from outside. Those for Temporal are
variables, so that a command run by kubectl exec connects as its Pod does.
*/}}
{{- define "stowage.pod" -}}
{{- $ := .root }}
{{- $id := list $ .name }}
{{- $temporal := $.Values.temporal }}
{{- $devServer := and .temporal $temporal.devServer.enabled }}
{{- $env := eq .name "control" | ternary (merge (include "stowage.taskLimits" $ | fromJson) (include "stowage.cacheEnv" $ | fromJson)) dict }}
{{- $archive := dict }}
{{- if has .name (list "control" "cluster" "server") }}
  {{- $archive = $.Values.archive | default dict }}
  {{- $env = merge $env (include "stowage.archiveEnv" $ | fromJson) }}
{{- end }}
{{- $memory := dig "resources" "limits" "memory" "" $.Values.server | toString }}
{{- if and (eq .name "server") (regexMatch "^[0-9]+[MG]i$" $memory) }}
  {{- /* The garbage from parsing a large task would otherwise take most of the limit. */}}
  {{- $mebibytes := mul (regexFind "[0-9]+" $memory | atoi) (hasSuffix "Gi" $memory | ternary 1024 1) }}
  {{- $_ := set $env "GOMEMLIMIT" (print (div $mebibytes 2) "MiB") }}
{{- end }}
{{- $secrets := .secrets | default dict }}
{{- $annotations := deepCopy $.Values.podAnnotations }}
{{- /* The setting takes a restart. */}}
{{- if include "stowage.servesVolumes" $ }}{{ $_ := set $annotations "checksum/volumes" (include "stowage.keyNamespaces" $ | sha256sum) }}{{ end }}
{{- if .temporal }}
  {{- $_ := set $annotations "checksum/temporal" (omit $temporal "uiURL" "devServer" | toJson | sha256sum) }}
  {{- with $temporal.tls.caSecret }}
    {{- $_ := set $secrets "temporal-ca" . }}
    {{- $_ := set $env "TEMPORAL_TLS_SERVER_CA_CERT_PATH" "/etc/stowage/temporal-ca/ca.crt" }}
  {{- end }}
  {{- with dig "clientSecrets" (splitList "-" .name | first) $temporal.tls.clientSecret $temporal.tls }}
    {{- $_ := set $secrets "temporal-client" . }}
    {{- $_ := set $env "TEMPORAL_TLS_CLIENT_CERT_PATH" "/etc/stowage/temporal-client/tls.crt" }}
    {{- $_ := set $env "TEMPORAL_TLS_CLIENT_KEY_PATH" "/etc/stowage/temporal-client/tls.key" }}
  {{- end }}
  {{- with $temporal.apiKeySecret }}
    {{- $_ := set $secrets "temporal-key" . }}
    {{- $_ := set $env "STOWAGE_TEMPORAL_API_KEY_FILE" "/etc/stowage/temporal-key/apiKey" }}
  {{- end }}
  {{- with $temporal.payloadKeysSecret }}
    {{- $_ := set $secrets "payload-keys" . }}
    {{- $_ := set $env "STOWAGE_TEMPORAL_PAYLOAD_KEYS_DIR" "/etc/stowage/payload-keys" }}
  {{- end }}
  {{- if $devServer }}
    {{- /* The Service's variable works with or without cluster DNS. The brackets suit either IP family. */}}
    {{- $_ := set $env "TEMPORAL_ADDRESS" "[$(STOWAGE_TEMPORAL_SERVICE_HOST)]:7233" }}
  {{- end }}
{{- end -}}
selector:
  matchLabels: {{- include "stowage.selector" $id | nindent 4 }}
template:
  metadata:
    labels: {{- merge (include "stowage.selector" $id | fromYaml) $.Values.podLabels | toYaml | nindent 6 }}
    annotations: {{- toYaml $annotations | nindent 6 }}
  spec:
    {{- .pod | nindent 4 }}
    serviceAccountName: stowage-{{ .name }}
    enableServiceLinks: {{ $devServer }}
    # A process takes up to 25 s to finish its work in progress.
    terminationGracePeriodSeconds: 40
    containers:
      # The control pool finds the tasks' worker image by this name.
      - name: stowage
        image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
        imagePullPolicy: {{ $.Values.image.pullPolicy }}
        args: {{- append .args (printf "--set=health.listen=:%d" (int .healthPort)) | toYaml | nindent 10 }}
        env:
          - name: NAMESPACE
            valueFrom:
              fieldRef: {fieldPath: metadata.namespace}
          - name: NODE_NAME
            valueFrom:
              fieldRef: {fieldPath: spec.nodeName}
          {{- range $name, $value := $env }}
          - {name: {{ $name }}, value: {{ quote $value }}}
          {{- end }}
        {{- with $archive.credentialsSecret }}
        envFrom:
          - {prefix: STOWAGE_ARCHIVE_, secretRef: {name: {{ quote . }}}}
        {{- end }}
        ports:
          - {name: metrics, containerPort: {{ .healthPort }}}
          {{- with .port }}
          - {name: api, containerPort: {{ . }}}
          {{- end }}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 5
        {{- .container | nindent 8 }}
    {{- if or $secrets $archive.claim }}
        volumeMounts:
          {{- range $folder, $_ := $secrets }}
          - {name: {{ $folder }}, mountPath: /etc/stowage/{{ $folder }}, readOnly: true}
          {{- end }}
          {{- if $archive.claim }}
          - {name: archive, mountPath: /var/lib/stowage/archive}
          {{- end }}
    volumes:
      {{- range $folder, $secret := $secrets }}
      - name: {{ $folder }}
        secret: {secretName: {{ quote $secret }}}
      {{- end }}
      {{- with $archive.claim }}
      - name: archive
        persistentVolumeClaim: {claimName: {{ quote . }}}
      {{- end }}
    {{- end }}
{{- end }}

{{/*
The same for a component that works on its host, with its host's programs. It has
no probe that kills it: a restart would not free it from a failed disk. Takes
root, name, args and temporal as above, and
  own       its healthPort, resources, nodeSelector and tolerations
  affinity  if it has one
*/}}
{{- define "stowage.hostPod" -}}
{{- $pod := merge (pick .own "nodeSelector" "tolerations") (pick . "affinity") (dict
    "hostPID" true
    "hostNetwork" true
    "dnsPolicy" "ClusterFirstWithHostNet"
    "dnsConfig" (dict "options" (list (dict "name" "no-reload")))
    "priorityClassName" .root.Values.priorityClassName) (include "stowage.pullSecrets" .root | fromYaml) }}
{{- $container := dict "resources" .own.resources "securityContext" (dict "privileged" true "runAsUser" 0) }}
{{- include "stowage.pod" (dict "root" .root "name" .name "temporal" .temporal "args" (append .args "--enter-host")
    "healthPort" .own.healthPort "pod" (toYaml $pod) "container" (toYaml $container)) }}
{{- end }}
