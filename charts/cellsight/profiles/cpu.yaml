# No GPU: Triton and training run on CPUs.
gpu:
  enabled: false
