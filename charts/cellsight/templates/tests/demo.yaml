{{- $id := list . "test" }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "cellsight.metadata" $id | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "cellsight.pod" $id | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: demo
      image: {{ include "cellsight.image" . | quote }}
      {{- include "cellsight.container" . | nindent 6 }}
      command: [cellsight]
      args: [cluster, smoke, --grid, {{ .Values.test.grid | quote }}]
      env:
        - { name: CELLSIGHT_GATEWAY, value: "{{ include "cellsight.name" (list . "gateway") }}:50051" }
        - { name: CELLSIGHT_GATEWAY_TLS, value: "{{ ne .Values.auth.tlsSecret "" }}" }
        {{- if .Values.auth.tlsSecret }}
        - { name: CELLSIGHT_CA_FILE, value: /etc/cellsight/gateway/ca.crt }
        {{- end }}
        {{- if .Values.s3.caSecret }}
        - { name: CELLSIGHT_S3_CA_FILE, value: /etc/cellsight/s3/ca.crt }
        {{- end }}
        {{- with .Values.test.existingSecret }}
        - { name: CELLSIGHT_TOKEN, valueFrom: { secretKeyRef: { name: {{ . }}, key: token } } }
        {{- end }}
      resources: { requests: { cpu: 250m, memory: 512Mi, ephemeral-storage: 1Gi }, limits: { memory: 2Gi } }
      volumeMounts: {{- include "cellsight.mounts" $id | nindent 8 }}
        {{- if .Values.auth.tlsSecret }}
        - { name: gateway, mountPath: /etc/cellsight/gateway, readOnly: true }
        {{- end }}
  volumes: {{- include "cellsight.volumes" (list . "1Gi" "test") | nindent 4 }}
    {{- with .Values.auth.tlsSecret }}
    - { name: gateway, secret: { secretName: {{ . }}, items: [{ key: ca.crt, path: ca.crt }] } }
    {{- end }}
