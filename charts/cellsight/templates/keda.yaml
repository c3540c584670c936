{{- if eq .Values.autoscaling.mode "keda" }}
{{- $kafka := .Values.kafka }}
{{- $authenticated := or $kafka.existingSecret $kafka.caSecret $kafka.clientSecret }}
{{- $mechanisms := dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512" }}
{{- if $authenticated }}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- include "cellsight.metadata" (list . "kafka") | nindent 2 }}
spec:
  secretTargetRef:
    {{- with $kafka.existingSecret }}
    - { parameter: username, name: {{ . }}, key: username }
    - { parameter: password, name: {{ . }}, key: password }
    {{- end }}
    {{- with $kafka.caSecret }}
    - { parameter: ca, name: {{ . }}, key: ca.crt }
    {{- end }}
    {{- with $kafka.clientSecret }}
    - { parameter: cert, name: {{ . }}, key: tls.crt }
    - { parameter: key, name: {{ . }}, key: tls.key }
    {{- end }}
{{- end }}
{{- range $name, $stage := .Values.stages }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "cellsight.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: { name: {{ include "cellsight.name" (list $ $name) }} }
  # A task in hand isn't committed, so it counts as lag and keeps its stage above zero.
  minReplicaCount: 0
  maxReplicaCount: {{ $stage.maxReplicas }}
  pollingInterval: 5
  cooldownPeriod: 600
  triggers:
    {{- range ternary (list $name) (list $name (printf "%s.large" $name)) (has $name (list "doublets" "imaging")) }}
    - type: kafka
      metadata:
        bootstrapServers: {{ $kafka.servers | quote }}
        topic: {{ $kafka.topicPrefix }}.{{ . }}
        consumerGroup: {{ $kafka.topicPrefix }}.{{ . }}
        lagThreshold: {{ $.Values.autoscaling.lagThreshold | quote }}
        offsetResetPolicy: earliest
        sasl: {{ ternary (get $mechanisms $kafka.mechanism) "none" (hasPrefix "SASL" $kafka.protocol) }}
        tls: {{ ternary "enable" "disable" (hasSuffix "SSL" $kafka.protocol) }}
      {{- if $authenticated }}
      authenticationRef: { name: {{ include "cellsight.name" (list $ "kafka") }} }
      {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.triton.enabled }}
---
{{- $triton := include "cellsight.name" (list . "triton") }}
{{- $own := printf "{namespace=%q,service=%q}[1m]" .Release.Namespace $triton }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "cellsight.metadata" (list . "triton") | nindent 2 }}
spec:
  scaleTargetRef: { name: {{ $triton }} }
  # Never zero: with no replica there is no queue to measure.
  minReplicaCount: {{ .Values.triton.replicas }}
  maxReplicaCount: {{ .Values.triton.maxReplicas }}
  triggers:
    - type: prometheus
      metricType: Value
      metadata:
        serverAddress: {{ .Values.autoscaling.prometheusAddress | quote }}
        threshold: {{ .Values.autoscaling.tritonQueueMilliseconds | quote }}
        query: >-
          sum(rate(nv_inference_queue_duration_us{{ $own }})) / 1000
          / clamp_min(sum(rate(nv_inference_request_success{{ $own }})), 0.001)
{{- end }}
{{- end }}
