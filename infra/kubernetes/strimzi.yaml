# A small Kafka for a first try, under the Strimzi operator. docs/operations.md has the matching values.
apiVersion: kafka.strimzi.io/v1
kind: KafkaNodePool
metadata:
  name: nodes
  labels: { strimzi.io/cluster: cellsight }
spec:
  replicas: 3
  roles: [controller, broker]
  storage: { type: persistent-claim, size: 10Gi, deleteClaim: false }
  resources:
    requests: { cpu: 250m, memory: 1Gi }
    limits: { memory: 2Gi }
---
apiVersion: kafka.strimzi.io/v1
kind: Kafka
metadata:
  name: cellsight
spec:
  kafka:
    version: 4.3.1
    listeners:
      - name: plain
        port: 9092
        type: internal
        tls: false
        # With no authentication, only these may connect: cellsight, MinIO and KEDA.
        networkPolicyPeers:
          - podSelector: { matchLabels: { app.kubernetes.io/name: cellsight } }
          - podSelector: { matchLabels: { app.kubernetes.io/name: minio } }
          - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: keda } }
    config:
      auto.create.topics.enable: false
      default.replication.factor: 3
      offsets.topic.replication.factor: 3
      min.insync.replicas: 2
