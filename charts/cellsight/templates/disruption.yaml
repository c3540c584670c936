{{- range concat (keys .Values.stages | sortAlpha) (list "gateway") (ternary (list "triton") list .Values.triton.enabled) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "cellsight.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  # A pod is unready whenever Kafka or the store is away, which must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "cellsight.selector" (list $ .) | nindent 6 }}
{{- end }}
