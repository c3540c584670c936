{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "cellsight.metadata" (list . "default") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "cellsight.release" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  {{- with $policy.metricsFrom }}
  ingress:
    - { from: {{ toJson . }}, ports: [{ port: metrics }] }
  {{- end }}
  {{- with $policy.egress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - podSelector:
            matchLabels: {{- include "cellsight.release" $ | nindent 14 }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "cellsight.metadata" (list . "gateway") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "cellsight.selector" (list . "gateway") | nindent 6 }}
  ingress:
    - { from: {{ toJson $policy.gatewayFrom }}, ports: [{ port: grpc }] }
    - ports: [{ port: grpc }]
      from:
        - podSelector:
            matchLabels: {{- include "cellsight.selector" (list . "test") | nindent 14 }}
{{- if .Values.triton.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "cellsight.metadata" (list . "triton") | nindent 2 }}
spec:
  # Triton checks no credentials, so only the stages that infer, and the gateway that unloads
  # idle models, may reach it.
  podSelector:
    matchLabels: {{- include "cellsight.selector" (list . "triton") | nindent 6 }}
  ingress:
    - ports: [{ port: grpc }]
      from:
        - podSelector:
            matchLabels: {{- include "cellsight.release" . | nindent 14 }}
            matchExpressions:
              - { key: app.kubernetes.io/component, operator: In, values: [doublets, expression, annotation, gateway] }
{{- end }}
{{- end }}
