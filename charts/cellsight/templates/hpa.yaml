{{- if eq .Values.autoscaling.mode "hpa" }}
{{- range $name, $stage := .Values.stages }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "cellsight.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "cellsight.name" (list $ $name) }} }
  minReplicas: {{ $stage.replicas }}
  maxReplicas: {{ $stage.maxReplicas }}
  metrics:
    - { type: Resource, resource: { name: cpu, target: { type: Utilization, averageUtilization: 70 } } }
{{- end }}
{{- end }}
