apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration

containerRuntimeEndpoint: unix://<<.ContainerdSocket>>
volumePluginDir: <<.VolumePluginDir>>
cgroupDriver: cgroupfs
cgroupRoot: <<.Cgroup>>

# kubelet's port can be reached only from inside the lab.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}

# Nothing answers here, so a lookup is refused at once. With no address at all,
# kubelet would put a warning Event on every Pod.
clusterDNS: [<<.BridgeIP>>]
resolvConf: ""

# The host is somebody's workstation, not a dedicated node.
failSwapOn: false
oomScoreAdj: 0

# An image that was collected could not be pulled again, and a host with a
# nearly full disk is no reason to evict a test's Pods.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}

# Room for a burst of tasks.
maxPods: 250
kubeAPIQPS: <<.QPS>>
kubeAPIBurst: <<.Burst>>
eventRecordQPS: <<.QPS>>
eventBurst: <<.Burst>>
registryPullQPS: 0
