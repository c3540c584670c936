apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
# Nothing outside the check's own network namespace can reach this node.
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
clusterDomain: cluster.local
resolvConf: ""
runtimeRequestTimeout: 15m
# An image that was collected can't be pulled again.
imageGCHighThresholdPercent: 100
