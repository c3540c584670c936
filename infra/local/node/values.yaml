# The chart on one emulated node. Requests and scratch are cut so that two generations of pods fit on it.
# Limits, probes and grace periods are the chart's own.
image: { repository: localhost/cellsight-runtime, pullPolicy: Never }
s3: { existingSecret: cellsight-s3 }
kafka: { protocol: PLAINTEXT }
auth: { existingSecret: cellsight-auth }
# The detector takes ten seconds a site under emulation.
test: { existingSecret: cellsight-lab, grid: 3x3 }
gateway: { replicas: 1, scratch: 1Gi, resources: &resources { requests: { cpu: 100m } } }
stages:
  ingest: &small { scratch: 1Gi, resources: *resources }
  doublets: *small
  expression: *small
  imaging: *small
  annotation: *small
  reporting: *small
triton:
  image: localhost/cellsight-triton:latest
  scratch: 2Gi
  resources: { requests: { cpu: 100m, memory: 512Mi } }
