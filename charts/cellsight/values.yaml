# Values left empty have no safe default. Rendering stops and names any that is needed.

image:
  # The runtime image that you built from docker/Dockerfile.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

s3:
  # With its scheme, such as https://s3.example.org. The service must honour If-None-Match.
  endpoint: ""
  # Where labs' clients reach the same service, if that differs. Presigned links point there.
  publicEndpoint: ""
  # Used unless the endpoint names one, as https://s3.eu-west-2.amazonaws.com does.
  region: us-east-1
  bucket: cellsight
  # Triton's model repository.
  modelsBucket: cellsight-models
  # Keys: accessKey, secretKey, and sessionToken if they are temporary.
  existingSecret: ""
  # Instead of keys: an existing ServiceAccount that has an IAM role (IRSA), which every pod then uses,
  # and the token service to ask, such as https://sts.eu-west-2.amazonaws.com.
  serviceAccount: ""
  credentialsEndpoint: ""
  # Key: ca.crt, for a private authority.
  caSecret: ""
  # MinIO's Kafka target, such as arn:minio:sqs::INBOX:kafka. Without it, the inbox is only listed.
  inboxArn: ""

kafka:
  # host:port, with commas between. KEDA connects from its own namespace, so give full names.
  servers: ""
  protocol: SASL_SSL
  mechanism: SCRAM-SHA-512
  # Keys: username, password.
  existingSecret: ""
  # Key: ca.crt.
  caSecret: ""
  # A kubernetes.io/tls Secret, where the brokers ask for a client certificate.
  clientSecret: ""
  topicPrefix: cellsight
  # Of each stage's topic, and so the most replicas that a stage can use. It can grow, never shrink.
  partitions: 8
  # -1 takes the brokers' default.
  replication: -1

auth:
  # Keys: labs (lines from `cellsight cluster token`) and serviceToken (any long secret).
  existingSecret: ""
  # A kubernetes.io/tls Secret with ca.crt, for the gateway's and the stages' gRPC ports.
  # Without it, tokens cross the cluster's network in the clear.
  tlsSecret: ""

# A stopping worker gets this long to finish its task. A longer task is done again elsewhere.
gracePeriodSeconds: 600

# For the services and Triton. A start takes seconds on an idle node, and minutes on a busy one, so these
# allow it 15 minutes. A container is restarted after two minutes of failing `liveness`.
probes:
  startup: { periodSeconds: 5, timeoutSeconds: 10, failureThreshold: 180 }
  liveness: { periodSeconds: 20, timeoutSeconds: 15, failureThreshold: 6 }
  readiness: { periodSeconds: 5, timeoutSeconds: 10, failureThreshold: 3 }

# More CELLSIGHT_* variables for every service, such as CELLSIGHT_WINDOW: "16".
settings: {}

gateway:
  replicas: 2
  # How many runs the stages get at a time, with as many large ones. The rest wait in fair shares.
  # 0 gives two for each replica that `reporting` may have.
  runsAtOnce: 0
  resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 2Gi } }
  scratch: 10Gi

# Requests cover each service's measured peak on a chip and on 10,000 cells, and limits that on a million
# cells beside them (docs/measurements.md). Ingest's limit also holds a human kallisto index.
# `scratch` holds a task's inputs and outputs, and 1 GB of recent outputs. Each pod requests that much
# ephemeral storage, unless its `resources` name another amount.
stages:
  ingest:
    { replicas: 1, maxReplicas: 8, scratch: 100Gi, resources: { requests: { cpu: "1", memory: 768Mi }, limits: { memory: 8Gi } } }
  doublets:
    { replicas: 1, maxReplicas: 4, scratch: 3Gi, resources: { requests: { cpu: 250m, memory: 384Mi }, limits: { memory: 1Gi } } }
  expression:
    { replicas: 1, maxReplicas: 4, scratch: 30Gi, resources: { requests: { cpu: "1", memory: 1Gi }, limits: { memory: 8Gi } } }
  imaging:
    { replicas: 1, maxReplicas: 8, scratch: 3Gi, resources: { requests: { cpu: "1", memory: 512Mi }, limits: { memory: 3Gi } } }
  annotation:
    { replicas: 1, maxReplicas: 8, scratch: 3Gi, resources: { requests: { cpu: 250m, memory: 512Mi }, limits: { memory: 3Gi } } }
  reporting:
    { replicas: 1, maxReplicas: 4, scratch: 60Gi, resources: { requests: { cpu: "1", memory: 1280Mi }, limits: { memory: 8Gi } } }

# For Triton and training Jobs. With `enabled: false` both run on CPUs.
gpu:
  enabled: true
  # Asking for a GPU already places a pod on a node that has one. This narrows the choice.
  nodeSelector: {}
  tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
  # Where the NVIDIA runtime isn't the nodes' default.
  runtimeClassName: ""

triton:
  # With `false`, give the `address` of your own Triton's gRPC port: host:port, with commas between.
  # It must have s3.modelsBucket as a model repository, and --model-control-mode=explicit.
  enabled: true
  address: ""
  # NVIDIA's tritonserver image (24.05-py3 or later), from NVIDIA's registry or your mirror of it.
  image: ""
  replicas: 1
  maxReplicas: 4
  resources: { requests: { cpu: "2", memory: 4Gi }, limits: { memory: 16Gi } }
  # Holds the models that are loaded.
  scratch: 20Gi
  # A kubernetes.io/tls Secret with ca.crt, for the name <release>-cellsight-triton.
  # For your own Triton, it needs only ca.crt.
  tlsSecret: ""

training:
  enabled: false
  # The training image from docker/Dockerfile, with its tag.
  image: ""
  resources: { requests: { cpu: "4", memory: 12Gi }, limits: { memory: 32Gi } }
  scratch: 100Gi
  deadlineSeconds: 172800
  # More of the container's `env` and `envFrom`, such as HTTPS_PROXY, HF_ENDPOINT or a Secret's HF_TOKEN.
  env: []
  envFrom: []

autoscaling:
  # none: `replicas`. hpa: stages by CPU, from `replicas`. keda: stages by lag, from zero, and Triton by queue time.
  mode: none
  # With keda: where Triton's metrics can be queried.
  prometheusAddress: ""
  # Waiting tasks a replica, and the wait in Triton's queue, above which replicas are added.
  lagThreshold: 2
  tritonQueueMilliseconds: 100

networkPolicy:
  enabled: true
  # Peers that may call the gateway. Empty means any, since each call needs a token.
  gatewayFrom: []
  # Peers that may read metrics.
  metricsFrom: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
  # Rules that reach Kafka, S3, the API server and a Triton of your own. If any is given, all else outward
  # but DNS and the chart's own pods is denied.
  egress: []

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  # The controller must speak gRPC to the gateway, or GRPCS with auth.tlsSecret. It must also pass
  # requests of 32 MB, such as a large review, which nginx by default does not.
  annotations: { nginx.ingress.kubernetes.io/proxy-body-size: 33m }

monitoring:
  # A ServiceMonitor and alert rules, which need the Prometheus operator, and a Grafana dashboard.
  enabled: false
  labels: {}

test:
  # Key: token, a lab's, with which `helm test` submits the demo.
  existingSecret: ""
  # The rows and columns of its simulated chip.
  grid: 10x10
