{{- $v := .Values }}
{{- range $name, $value := dict "image.repository" $v.image.repository "triton.image" (or $v.triton.image (not $v.triton.enabled)) "s3.endpoint" $v.s3.endpoint
  "s3.existingSecret" (or $v.s3.existingSecret $v.s3.serviceAccount) "kafka.servers" $v.kafka.servers "auth.existingSecret" $v.auth.existingSecret }}
{{- if not $value }}{{ fail (printf "%s is required: see values.yaml" $name) }}{{ end }}
{{- end }}
{{- $sasl := hasPrefix "SASL" $v.kafka.protocol }}
{{- $keda := eq $v.autoscaling.mode "keda" }}
{{- range $message, $contradiction := dict
  "kafka.protocol uses SASL, so kafka.existingSecret is required" (and $sasl (not $v.kafka.existingSecret))
  "kafka.existingSecret is set, but kafka.protocol has no SASL to use it" (and $v.kafka.existingSecret (not $sasl))
  "kafka.caSecret is set, but kafka.protocol has no TLS to use it" (and $v.kafka.caSecret (not (hasSuffix "SSL" $v.kafka.protocol)))
  "kafka.clientSecret is set, but kafka.protocol has no TLS to use it" (and $v.kafka.clientSecret (not (hasSuffix "SSL" $v.kafka.protocol)))
  "s3.existingSecret and s3.serviceAccount are two sources of credentials: give one" (and $v.s3.existingSecret $v.s3.serviceAccount)
  "s3.serviceAccount and s3.credentialsEndpoint go together" (ne (empty $v.s3.serviceAccount) (empty $v.s3.credentialsEndpoint))
  "s3.caSecret is set, but s3.endpoint is not https" (and $v.s3.caSecret (not (hasPrefix "https" $v.s3.endpoint)))
  "s3.bucket and s3.modelsBucket must differ: Triton takes a whole bucket for its models" (eq $v.s3.bucket $v.s3.modelsBucket)
  "autoscaling.mode keda scales Triton on queue time, so autoscaling.prometheusAddress is required" (and $keda $v.triton.enabled (not $v.autoscaling.prometheusAddress))
  "triton.enabled is false, so triton.address is required" (not (or $v.triton.enabled $v.triton.address))
  "triton.address names your own Triton, so set triton.enabled to false" (and $v.triton.enabled $v.triton.address)
  "triton.maxReplicas is below triton.replicas" (and $keda (lt (int $v.triton.maxReplicas) (int $v.triton.replicas)))
  "gpu.runtimeClassName is set, but gpu.enabled is false" (and $v.gpu.runtimeClassName (not $v.gpu.enabled))
  "training.enabled needs training.image" (and $v.training.enabled (not $v.training.image))
  "ingress.enabled needs ingress.host and ingress.tlsSecret: tokens must not cross a network in the clear" (and $v.ingress.enabled (not (and $v.ingress.host $v.ingress.tlsSecret))) }}
{{- if $contradiction }}{{ fail $message }}{{ end }}
{{- end }}
{{- range $name, $stage := $v.stages }}
{{- $most := ternary $stage.replicas $stage.maxReplicas (eq $v.autoscaling.mode "none") | int }}
{{- if gt $most (int $v.kafka.partitions) }}
{{- fail (printf "stages.%s may have %d replicas, and only kafka.partitions (%d) of them would get work" $name $most (int $v.kafka.partitions)) }}
{{- end }}
{{- if and (eq $v.autoscaling.mode "hpa") (lt $most (int $stage.replicas)) }}
{{- fail (printf "stages.%s.maxReplicas is below its replicas" $name) }}
{{- end }}
{{- end }}
