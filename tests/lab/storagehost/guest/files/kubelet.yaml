apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration

containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
podLogsDir: {{.PodLogs}}

# kubelet's port can be reached only from inside the lab.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}

clusterDNS: [{{.BridgeIP}}]
resolvConf: ""

# A Pod needs no toleration to follow its volume to the storage host, and one that
# can run on the first node goes there. Only a Pod with a toleration goes to the client.
registerWithTaints:
  - {key: lab.stowage.dev/emulated, effect: {{.Taint}}}

# An image that was collected could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
registryPullQPS: 0

# Periodic work that the lab has no use for, and that emulation makes dear.
makeIPTablesUtilChains: false
cpuCFSQuota: false
