package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

// CNIPlugins is where Debian installs the network plugins.
const CNIPlugins = "/usr/lib/cni"

const (
	// containerdSocket is containerd's default, on the lab's private /run.
	containerdSocket = "/run/containerd/containerd.sock"
	// volumePluginDir replaces a default under /usr that would be created on the host.
	volumePluginDir = layout.Data + "/volume-plugins"
)

func writeNodeConfig() error {
	values := map[string]any{
		"Bridge":           layout.BridgeName,
		"BridgeIP":         layout.BridgeIP,
		"Burst":            clientBurst,
		"Cgroup":           layout.Cgroup,
		"CNIPlugins":       CNIPlugins,
		"Config":           layout.Config,
		"ContainerdSocket": containerdSocket,
		"Data":             layout.Data,
		"PodCIDR":          layout.PodCIDR,
		"QPS":              clientQPS,
		"SandboxImage":     layout.BusyboxImage,
		"VolumePluginDir":  volumePluginDir,
	}
	for _, name := range []string{"containerd.toml", "kubelet.yaml", "pods.conflist"} {
		content, err := render(name, values)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(layout.Config, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// startNode starts the container runtime and kubelet. It need not wait for the
// API server, because kubelet retries.
func (s *supervisor) startNode(ctx context.Context) error {
	if err := s.parts.Start(ctx, containerd()); err != nil {
		return err
	}
	if err := loadTestImages(ctx); err != nil {
		return err
	}
	return s.parts.Start(ctx, s.kubelet())
}

func containerd() process.Spec {
	return process.Spec{
		Name: "containerd",
		Argv: []string{"containerd", "--config=" + layout.Config + "/containerd.toml"},
		Ready: func(ctx context.Context) error {
			// ctr would wait a second between its own attempts to connect.
			if _, err := os.Stat(containerdSocket); err != nil {
				return err
			}
			return ctr(ctx, "version").Run()
		},
	}
}

// ctr prepares a containerd command that sees what kubelet sees.
func ctr(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "ctr", append([]string{"--address=" + containerdSocket, "--namespace=k8s.io"}, args...)...)
}

func (s *supervisor) kubelet() process.Spec {
	return process.Spec{
		Name: "kubelet",
		Argv: []string{
			"kubelet",
			"--config=" + layout.Config + "/kubelet.yaml",
			"--kubeconfig=" + layout.Kubeconfig,
			"--hostname-override=" + layout.Node,
			"--node-ip=" + layout.BridgeIP,
		},
		Ready: func(ctx context.Context) error {
			node, err := s.kube.CoreV1().Nodes().Get(ctx, layout.Node, metav1.GetOptions{})
			if err != nil {
				return err
			}
			return schedulable(node)
		},
	}
}

// schedulable says why the scheduler would not yet put a Pod on node.
func schedulable(node *corev1.Node) error {
	for _, condition := range node.Status.Conditions {
		if condition.Type != corev1.NodeReady {
			continue
		}
		if condition.Status != corev1.ConditionTrue {
			return fmt.Errorf("the node is not Ready: %s", condition.Message)
		}
		if len(node.Spec.Taints) > 0 {
			return fmt.Errorf("the node has the taint %s", node.Spec.Taints[0].Key)
		}
		return nil
	}
	return errors.New("the node has not reported its state")
}

func kubeProxy() process.Spec {
	health := layout.Loopback(10256)
	return process.Spec{
		Name: "kube-proxy",
		Argv: []string{
			"kube-proxy",
			"--kubeconfig=" + layout.Kubeconfig,
			"--hostname-override=" + layout.Node,
			"--healthz-bind-address=" + health,
			"--proxy-mode=iptables",
			// Replies between Pods then pass through the node, which spares
			// the host the br_netfilter module.
			"--masquerade-all",
			// Zero leaves these settings alone; the table's size is host-wide.
			"--conntrack-max-per-core=0",
			"--conntrack-tcp-timeout-established=0",
			"--conntrack-tcp-timeout-close-wait=0",
			"--oom-score-adj=0",
		},
		Ready: process.HTTP("http://" + health + "/healthz"),
	}
}
