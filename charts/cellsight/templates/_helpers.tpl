{{/* Most helpers take (list $ COMPONENT). */}}

{{- define "cellsight.name" -}}
{{- $release := (first .).Release.Name -}}
{{- printf "%s-%s" (ternary $release (printf "%s-cellsight" $release) (contains "cellsight" $release) | trunc 45 | trimSuffix "-") (last .) -}}
{{- end }}

{{- define "cellsight.release" -}}
app.kubernetes.io/name: cellsight
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "cellsight.selector" -}}
{{ include "cellsight.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "cellsight.metadata" -}}
name: {{ include "cellsight.name" . }}
labels:
  {{- include "cellsight.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "cellsight.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* The account that has the IAM role, or else the one with which the gateway makes Jobs. */}}
{{- define "cellsight.account" -}}
{{- $v := (first .).Values }}
{{- if $v.s3.serviceAccount }}{{ $v.s3.serviceAccount }}
{{- else if and (eq (last .) "gateway") $v.training.enabled }}{{ include "cellsight.name" . }}
{{- end }}
{{- end }}

{{/* What every pod has: Pod Security `restricted`, and no token unless it is the gateway. */}}
{{- define "cellsight.pod" -}}
automountServiceAccountToken: {{ and (eq (last .) "gateway") (first .).Values.training.enabled }}
{{- with include "cellsight.account" . }}
serviceAccountName: {{ . }}
{{- end }}
# Kubernetes would otherwise set variables such as CELLSIGHT_GATEWAY_PORT for each Service.
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.image.pullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "cellsight.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* (list $ PORT LIVE_PATH READY_PATH) */}}
{{- define "cellsight.probes" -}}
{{- $probes := (first .).Values.probes }}
{{- $live := dict "httpGet" (dict "port" (index . 1) "path" (index . 2)) }}
{{- $ready := dict "httpGet" (dict "port" (index . 1) "path" (index . 3)) }}
{{- /* A container that never started has no task to finish. */ -}}
startupProbe: {{ toJson (merge (dict "terminationGracePeriodSeconds" 10) $live $probes.startup) }}
livenessProbe: {{ toJson (merge dict $live $probes.liveness) }}
readinessProbe: {{ toJson (merge dict $ready $probes.readiness) }}
{{- end }}

{{- define "cellsight.spread" -}}
topologySpreadConstraints:
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "cellsight.selector" $ | nindent 8 }}
{{- end }}
{{- end }}

{{- define "cellsight.onGpu" -}}
{{- if .Values.gpu.enabled }}
nodeSelector: {{ toJson .Values.gpu.nodeSelector }}
tolerations: {{ toJson .Values.gpu.tolerations }}
{{- with .Values.gpu.runtimeClassName }}
runtimeClassName: {{ . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a component's values. Without the request, its pod may land on a node too full for it. */}}
{{- define "cellsight.withScratch" -}}
{{- toJson (merge (deepCopy .resources) (dict "requests" (dict "ephemeral-storage" .scratch))) -}}
{{- end }}

{{/* (list $ VALUES), with a component's values. */}}
{{- define "cellsight.withGpu" -}}
{{- $gpu := ternary (dict "limits" (dict "nvidia.com/gpu" "1")) dict (first .).Values.gpu.enabled -}}
{{- toJson (merge (include "cellsight.withScratch" (last .) | fromJson) $gpu) -}}
{{- end }}

{{/* The Secrets that a component reads as files, by folder under /etc/cellsight, with their keys. */}}
{{- define "cellsight.files" -}}
{{- $v := (first .).Values }}{{ $component := last . }}
{{- if $v.s3.caSecret }}
s3: { secret: {{ $v.s3.caSecret }}, keys: [ca.crt] }
{{- end }}
{{- if and $v.kafka.caSecret (not (has $component (list "training" "test"))) }}
kafka: { secret: {{ $v.kafka.caSecret }}, keys: [ca.crt] }
{{- end }}
{{- if and $v.kafka.clientSecret (not (has $component (list "training" "test"))) }}
kafka-client: { secret: {{ $v.kafka.clientSecret }}, keys: [tls.crt, tls.key] }
{{- end }}
{{- if and $v.triton.tlsSecret (or (hasKey $v.stages $component) (eq $component "gateway")) }}
triton: { secret: {{ $v.triton.tlsSecret }}, keys: [ca.crt] }
{{- end }}
{{- if and $v.auth.tlsSecret (or (hasKey $v.stages $component) (eq $component "gateway")) }}
tls: { secret: {{ $v.auth.tlsSecret }}, keys: [tls.crt, tls.key] }
{{- end }}
{{- if eq $component "gateway" }}
auth: { secret: {{ $v.auth.existingSecret }}, keys: [labs] }
{{- end }}
{{- end }}

{{- define "cellsight.mounts" -}}
- { name: scratch, mountPath: /tmp }
{{- range $name, $_ := include "cellsight.files" . | fromYaml }}
- { name: {{ $name }}, mountPath: /etc/cellsight/{{ $name }}, readOnly: true }
{{- end }}
{{- end }}

{{/* (list $ SCRATCH COMPONENT) */}}
{{- define "cellsight.volumes" -}}
- { name: scratch, emptyDir: { sizeLimit: {{ index . 1 }} } }
{{- range $name, $file := include "cellsight.files" . | fromYaml }}
- name: {{ $name }}
  secret:
    secretName: {{ $file.secret }}
    items: {{- range $file.keys }}
      - { key: {{ . }}, path: {{ . }} }
    {{- end }}
{{- end }}
{{- end }}

{{- define "cellsight.env" -}}
{{- $root := first . }}{{ $v := $root.Values }}{{ $component := last . }}
{{- $files := include "cellsight.files" . | fromYaml }}
{{- $plain := dict
  "S3_ENDPOINT" $v.s3.endpoint "S3_PUBLIC_ENDPOINT" $v.s3.publicEndpoint "S3_REGION" $v.s3.region
  "BUCKET" $v.s3.bucket "MODELS_BUCKET" $v.s3.modelsBucket "INBOX_ARN" $v.s3.inboxArn
  "KAFKA_SERVERS" $v.kafka.servers "KAFKA_PROTOCOL" $v.kafka.protocol "KAFKA_MECHANISM" $v.kafka.mechanism
  "TOPIC_PREFIX" $v.kafka.topicPrefix "PARTITIONS" $v.kafka.partitions "REPLICATION" $v.kafka.replication
  "TRITON" ($v.triton.address | default (printf "%s:8001" (include "cellsight.name" (list $root "triton"))))
  "HOST" "0.0.0.0" "PORT" 50051 "METRICS_PORT" 9090 "SCRATCH" "/tmp/cellsight"
  "GRACE_SECONDS" (sub $v.gracePeriodSeconds 20) "NAMESPACE" $root.Release.Namespace }}
{{- range $folder, $names := dict
  "s3" (dict "S3_CA_FILE" "ca.crt") "kafka" (dict "KAFKA_CA_FILE" "ca.crt") "triton" (dict "TRITON_CA_FILE" "ca.crt")
  "kafka-client" (dict "KAFKA_CERT_FILE" "tls.crt" "KAFKA_KEY_FILE" "tls.key")
  "tls" (dict "TLS_CERT_FILE" "tls.crt" "TLS_KEY_FILE" "tls.key") "auth" (dict "LABS_FILE" "labs") }}
{{- range $name, $file := ternary $names dict (hasKey $files $folder) }}
{{- $_ := set $plain $name (printf "/etc/cellsight/%s/%s" $folder $file) }}
{{- end }}
{{- end }}
{{- if and (eq $component "gateway") $v.training.enabled }}
{{- $_ := set $plain "TRAINING_TEMPLATE" "/etc/cellsight/training/job.json" }}
{{- end }}
{{- if eq $component "gateway" }}
{{- $reporters := ternary $v.stages.reporting.replicas $v.stages.reporting.maxReplicas (eq $v.autoscaling.mode "none") }}
{{- $_ := set $plain "RUNS_AT_ONCE" ($v.gateway.runsAtOnce | default (mul 2 $reporters)) }}
{{- end }}
{{- if eq $component "training" }}
{{- $_ := set $plain "REQUIRE_GPU" $v.gpu.enabled }}
{{- end }}
{{- if $v.s3.serviceAccount }}
{{- $_ := merge $plain (dict "S3_CREDENTIALS" "iam" "S3_CREDENTIALS_ENDPOINT" $v.s3.credentialsEndpoint) }}
{{- end }}
{{- range $name, $value := $v.settings }}
{{- $_ := set $plain (trimPrefix "CELLSIGHT_" $name) $value }}
{{- end }}
{{- range $name, $value := $plain }}
{{- if $value }}
- { name: CELLSIGHT_{{ $name }}, value: {{ $value | toString | quote }} }
{{- end }}
{{- end }}
{{- $secret := dict }}
{{- with $v.s3.existingSecret }}
{{- $_ := merge $secret (dict "S3_ACCESS_KEY" (list . "accessKey") "S3_SECRET_KEY" (list . "secretKey")) }}
- { name: CELLSIGHT_S3_SESSION_TOKEN, valueFrom: { secretKeyRef: { name: {{ . }}, key: sessionToken, optional: true } } }
{{- end }}
{{- if and $v.kafka.existingSecret (ne $component "training") }}
{{- $_ := merge $secret (dict "KAFKA_USERNAME" (list $v.kafka.existingSecret "username") "KAFKA_PASSWORD" (list $v.kafka.existingSecret "password")) }}
{{- end }}
{{- if hasKey $v.stages $component }}
{{- $_ := set $secret "SERVICE_TOKEN" (list $v.auth.existingSecret "serviceToken") }}
{{- end }}
{{- range $name, $from := $secret }}
- { name: CELLSIGHT_{{ $name }}, valueFrom: { secretKeyRef: { name: {{ first $from }}, key: {{ last $from }} } } }
{{- end }}
{{- end }}
