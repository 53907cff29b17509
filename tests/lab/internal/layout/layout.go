// Package layout names the lab's folders, addresses and images. They are the
// same for every checkout, so any checkout can find and remove a lab that
// another one started.
package layout

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
)

// Root holds all of the lab's state. It is short because a socket's path may
// not pass 107 bytes.
const Root = "/var/lib/stowage-lab"

// Paths under Root. Each is the same on the host and inside the lab.
const (
	Bin           = Root + "/bin"
	CRDs          = Root + "/crds"
	Config        = Root + "/config"
	Data          = Root + "/data"
	S3Data        = Data + "/s3"
	Logs          = Root + "/logs"
	Files         = Root + "/files"
	Volumes       = Root + "/volumes"
	Cache         = Root + "/cache"
	Provisioned   = Root + "/provisioned"
	Mounts        = Root + "/mounts"
	EnvFile       = Root + "/env"
	Kubeconfig    = Root + "/kubeconfig"
	ControlSocket = Root + "/control.sock"
	InitLock      = Root + "/init.lock"
)

// The API server's certificate, which other parts serve too. Its file also holds
// that of the authority that signed it.
const (
	ServingCert = Config + "/apiserver.crt"
	ServingKey  = Config + "/apiserver.key"
)

// A lab whose Temporal runs on PostgreSQL has a copy of deploy/temporal, and the certificates that its script makes.
const (
	TemporalFiles = Config + "/temporal"
	TemporalCerts = TemporalFiles + "/certificates"
)

// OnPostgres reports whether the lab is such a one.
func OnPostgres() bool {
	_, err := os.Stat(TemporalFiles)
	return err == nil
}

// ClusterKubeconfig is the cluster pool's. It is the administrator's until the
// chart has made that pool an account.
const ClusterKubeconfig = Config + "/cluster-pool.kubeconfig"

// EnvLink is where a checkout links to EnvFile, relative to its top folder.
const EnvLink = ".lab/env"

// The lab's network. The ranges are unusual so that they do not hold the
// host's name server: a lookup then fails at once, for want of a route.
const (
	BridgeName          = "lab0"
	BridgeIP            = "10.213.0.1"
	BridgeCIDR          = BridgeIP + "/20"
	PodCIDR             = "10.213.0.0/20"
	ServiceCIDR         = "10.213.16.0/20"
	KubernetesServiceIP = "10.213.16.1"
	LoopbackIP          = "127.0.0.1"
)

// The lab's images. The reserved domain ensures that none is ever pulled, and
// kubelet would try to pull one tagged "latest".
const (
	BusyboxImage = "lab.invalid/busybox:1"
	UserImage    = "lab.invalid/busybox-user:1"
	StowageImage = "lab.invalid/stowage:dev"
)

// The S3 server's one identity. It guards nothing but test data.
const (
	S3Key    = "stowage-lab"
	S3Secret = "stowage-lab-only"
	S3Region = "us-east-1"
)

const (
	// Namespace is the Kubernetes namespace of Stowage and its tasks.
	Namespace = "stowage"
	// Node is the name of the cluster's one node.
	Node = "lab"
	// Cgroup is the parent of every Pod's control group, in each hierarchy.
	Cgroup = "/stowage-lab"
)

// Ports are those published on the host's loopback. Each service uses the same
// number inside the lab, so one kubeconfig and one environment serve both sides.
type Ports struct {
	APIServer  int
	Temporal   int
	TemporalUI int
	S3         int
	TES        int
}

// UsualPorts are the ports that the lab takes when they are free.
func UsualPorts() Ports {
	return Ports{APIServer: 6443, Temporal: 7233, TemporalUI: 8233, S3: 8333, TES: 8000}
}

// All returns the address of each field, for callers that treat them alike.
func (p *Ports) All() []*int {
	return []*int{&p.APIServer, &p.Temporal, &p.TemporalUI, &p.S3, &p.TES}
}

// Loopback is the address of port for programs on the host or in the lab.
func Loopback(port int) string {
	return net.JoinHostPort(LoopbackIP, strconv.Itoa(port))
}

// Bridge is the address of port for Pods.
func Bridge(port int) string {
	return net.JoinHostPort(BridgeIP, strconv.Itoa(port))
}

// Log is the file that holds the output of the named part.
func Log(part string) string {
	return filepath.Join(Logs, part+".log")
}
