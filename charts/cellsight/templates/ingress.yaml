{{- if .Values.ingress.enabled }}
{{- $id := list . "gateway" }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "cellsight.metadata" $id | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . }}
  {{- end }}
  tls: [{ hosts: [{{ .Values.ingress.host | quote }}], secretName: {{ .Values.ingress.tlsSecret }} }]
  rules:
    - host: {{ .Values.ingress.host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: {{ include "cellsight.name" $id }}, port: { name: grpc } } }
{{- end }}
