{{- if .Values.triton.enabled }}
{{- $id := list . "triton" }}
{{- $s3 := urlParse .Values.s3.endpoint }}
{{- $port := ternary "" (ternary ":443" ":80" (eq $s3.scheme "https")) (contains ":" $s3.host) }}
{{- $ownRegion := ternary (regexFind "[a-z]{2}(-[a-z]+)+-[0-9]+" $s3.host) "" (contains ".amazonaws.com" $s3.host) }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "cellsight.metadata" $id | nindent 2 }}
spec:
  {{- if ne .Values.autoscaling.mode "keda" }}
  replicas: {{ .Values.triton.replicas }}
  {{- end }}
  {{- if .Values.gpu.enabled }}
  # A new pod may need the old one's GPU. Workers wait out the gap.
  strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } }
  {{- end }}
  selector:
    matchLabels: {{- include "cellsight.selector" $id | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cellsight.selector" $id | nindent 8 }}
    spec:
      {{- include "cellsight.pod" $id | nindent 6 }}
      {{- include "cellsight.spread" $id | nindent 6 }}
      {{- include "cellsight.onGpu" . | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: triton
          image: {{ .Values.triton.image | quote }}
          {{- include "cellsight.container" . | nindent 10 }}
          command: [tritonserver]
          args:
            - --model-repository=s3://{{ .Values.s3.endpoint }}{{ $port }}/{{ .Values.s3.modelsBucket }}
            # A replica starts empty, and loads what a worker asks it for.
            - --model-control-mode=explicit
            - --strict-readiness=false
            {{- if .Values.triton.tlsSecret }}
            - --grpc-use-ssl=true
            - --grpc-server-cert=/etc/triton/tls.crt
            - --grpc-server-key=/etc/triton/tls.key
            - --grpc-root-cert=/etc/triton/ca.crt
            {{- end }}
          env:
            {{- with .Values.s3.existingSecret }}
            - { name: AWS_ACCESS_KEY_ID, valueFrom: { secretKeyRef: { name: {{ . }}, key: accessKey } } }
            - { name: AWS_SECRET_ACCESS_KEY, valueFrom: { secretKeyRef: { name: {{ . }}, key: secretKey } } }
            - { name: AWS_SESSION_TOKEN, valueFrom: { secretKeyRef: { name: {{ . }}, key: sessionToken, optional: true } } }
            {{- end }}
            - { name: AWS_DEFAULT_REGION, value: {{ $ownRegion | default .Values.s3.region | quote }} }
            - { name: AWS_EC2_METADATA_DISABLED, value: "true" }
            - { name: ORT_DISABLE_TELEMETRY, value: "1" }
            # TF32 would move probabilities away from embedded mode's.
            - { name: NVIDIA_TF32_OVERRIDE, value: "0" }
            - { name: HOME, value: /tmp }
          ports:
            - { name: http, containerPort: 8000 }
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          {{- include "cellsight.probes" (list . "http" "/v2/health/live" "/v2/health/ready") | nindent 10 }}
          resources: {{ include "cellsight.withGpu" (list . .Values.triton) }}
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
            {{- if .Values.triton.tlsSecret }}
            - { name: tls, mountPath: /etc/triton, readOnly: true }
            {{- end }}
            {{- if .Values.s3.caSecret }}
            - { name: s3, mountPath: /etc/ssl/certs/ca-certificates.crt, subPath: ca.crt, readOnly: true }
            {{- end }}
      volumes:
        - { name: scratch, emptyDir: { sizeLimit: {{ .Values.triton.scratch }} } }
        {{- with .Values.triton.tlsSecret }}
        - { name: tls, secret: { secretName: {{ . }} } }
        {{- end }}
        {{- with .Values.s3.caSecret }}
        - { name: s3, secret: { secretName: {{ . }} } }
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "cellsight.metadata" $id | nindent 2 }}
spec:
  # Headless: workers resolve every replica and take turns, where one address would pin a connection.
  clusterIP: None
  selector: {{- include "cellsight.selector" $id | nindent 4 }}
  ports:
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: grpc }
    - { name: metrics, port: 8002, targetPort: metrics }
{{- end }}
