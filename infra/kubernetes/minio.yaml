# One MinIO for a first try. Upstream no longer maintains it or publishes images, so replace MINIO_IMAGE
# with your own build or a fork's. It takes its root user from cellsight's S3 Secret.
apiVersion: v1
kind: Service
metadata:
  name: minio
spec:
  selector: { app.kubernetes.io/name: minio }
  ports: [{ name: s3, port: 9000 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: minio
spec:
  serviceName: minio
  selector: { matchLabels: { app.kubernetes.io/name: minio } }
  template:
    metadata: { labels: { app.kubernetes.io/name: minio } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: minio
          image: MINIO_IMAGE
          args: [server, /data, --certs-dir, /data/.certs]
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          env:
            - { name: MINIO_ROOT_USER, valueFrom: { secretKeyRef: { name: cellsight-s3, key: accessKey } } }
            - { name: MINIO_ROOT_PASSWORD, valueFrom: { secretKeyRef: { name: cellsight-s3, key: secretKey } } }
            - { name: MINIO_UPDATE, value: "off" }
            - { name: MINIO_NOTIFY_KAFKA_ENABLE_INBOX, value: "on" }
            - { name: MINIO_NOTIFY_KAFKA_BROKERS_INBOX, value: "cellsight-kafka-bootstrap:9092" }
            - { name: MINIO_NOTIFY_KAFKA_TOPIC_INBOX, value: cellsight.inbox }
            - { name: MINIO_NOTIFY_KAFKA_QUEUE_DIR_INBOX, value: /data/.events }
          ports: [{ name: s3, containerPort: 9000 }]
          readinessProbe: { httpGet: { path: /minio/health/ready, port: s3 } }
          resources: { requests: { cpu: 250m, memory: 1Gi }, limits: { memory: 2Gi } }
          volumeMounts: [{ name: data, mountPath: /data }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 200Gi } } }
