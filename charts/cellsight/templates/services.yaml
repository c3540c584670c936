{{- range $name, $own := merge (dict "gateway" .Values.gateway) .Values.stages }}
{{- $id := list $ $name }}
{{- $trains := and (eq $name "gateway") $.Values.training.enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "cellsight.metadata" $id | nindent 2 }}
spec:
  {{- if or (eq $name "gateway") (eq $.Values.autoscaling.mode "none") }}
  replicas: {{ $own.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "cellsight.selector" $id | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cellsight.selector" $id | nindent 8 }}
    spec:
      {{- include "cellsight.pod" $id | nindent 6 }}
      {{- include "cellsight.spread" $id | nindent 6 }}
      terminationGracePeriodSeconds: {{ $.Values.gracePeriodSeconds }}
      containers:
        - name: {{ $name }}
          image: {{ include "cellsight.image" $ | quote }}
          {{- include "cellsight.container" $ | nindent 10 }}
          command: [cellsight]
          args: [serve, {{ $name }}]
          env: {{- include "cellsight.env" $id | trim | nindent 12 }}
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9090 }
          {{- include "cellsight.probes" (list $ "metrics" "/livez" "/readyz") | nindent 10 }}
          resources: {{ include "cellsight.withScratch" $own }}
          volumeMounts: {{- include "cellsight.mounts" $id | nindent 12 }}
            {{- if $trains }}
            - { name: training, mountPath: /etc/cellsight/training, readOnly: true }
            {{- end }}
      volumes: {{- include "cellsight.volumes" (list $ $own.scratch $name) | nindent 8 }}
        {{- if $trains }}
        - { name: training, configMap: { name: {{ include "cellsight.name" (list $ "training") }} } }
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "cellsight.metadata" $id | nindent 2 }}
spec:
  selector: {{- include "cellsight.selector" $id | nindent 4 }}
  ports:
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc }
    - { name: metrics, port: 9090, targetPort: metrics }
{{- end }}
