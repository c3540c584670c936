# Stages scale on lag, down to zero, and Triton on queue time. Set autoscaling.prometheusAddress too.
autoscaling:
  mode: keda
monitoring:
  enabled: true
