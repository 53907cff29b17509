package supervisor

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	storagev1ac "k8s.io/client-go/applyconfigurations/storage/v1"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
	"github.com/stowage-dev/stowage/tests/lab/internal/provisioner"
)

// Far above Kubernetes' defaults, so that a benchmark of a burst measures
// Stowage and not a client's rate limiter.
const (
	clientQPS   = 500
	clientBurst = 1000
)

const etcdURL = "http://127.0.0.1:2379"

var applyOptions = metav1.ApplyOptions{FieldManager: "lab", Force: true}

// startControlPlane starts the API server and the controllers around it.
func (s *supervisor) startControlPlane(ctx context.Context) error {
	if err := s.parts.Start(ctx, etcd(), s.apiServer()); err != nil {
		return err
	}
	if err := s.configureStowage(ctx); err != nil {
		return err
	}
	return s.parts.Start(ctx, s.controllerManager(), scheduler(), kubeProxy())
}

func etcd() process.Spec {
	return process.Spec{
		Name: "etcd",
		Argv: []string{
			"etcd",
			"--data-dir=" + layout.Data + "/etcd",
			"--listen-client-urls=" + etcdURL,
			"--advertise-client-urls=" + etcdURL,
			"--listen-peer-urls=http://127.0.0.1:2380",
			// The data never outlives the lab, let alone a power cut.
			"--unsafe-no-fsync",
		},
		Ready: process.HTTP(etcdURL + "/readyz"),
	}
}

func (s *supervisor) apiServer() process.Spec {
	return process.Spec{
		Name: "kube-apiserver",
		Argv: []string{
			"kube-apiserver",
			"--etcd-servers=" + etcdURL,
			"--advertise-address=" + layout.BridgeIP,
			fmt.Sprint("--secure-port=", s.ports.APIServer),
			"--service-cluster-ip-range=" + layout.ServiceCIDR,
			"--tls-cert-file=" + layout.ServingCert,
			"--tls-private-key-file=" + layout.ServingKey,
			"--token-auth-file=" + tokenFile,
			"--authorization-mode=RBAC",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file=" + serviceAccountKey,
			"--service-account-signing-key-file=" + serviceAccountKey,
			"--kubelet-preferred-address-types=InternalIP",
			"--allow-privileged",
		},
		Ready: func(ctx context.Context) error {
			return s.kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
		},
	}
}

// controllerFlags are those that the controller manager and scheduler share.
func controllerFlags() []string {
	return []string{
		"--kubeconfig=" + layout.Kubeconfig,
		"--leader-elect=false",
		fmt.Sprint("--kube-api-qps=", clientQPS),
		fmt.Sprint("--kube-api-burst=", clientBurst),
	}
}

func (s *supervisor) controllerManager() process.Spec {
	return process.Spec{
		Name: "kube-controller-manager",
		Argv: append([]string{
			"kube-controller-manager",
			"--secure-port=0",
			"--root-ca-file=" + layout.ServingCert,
			"--service-account-private-key-file=" + serviceAccountKey,
			"--flex-volume-plugin-dir=" + volumePluginDir,
		}, controllerFlags()...),
		// No Pod can start in a namespace until it has been given these two.
		Ready: func(ctx context.Context) error {
			core := s.kube.CoreV1()
			if _, err := core.ServiceAccounts(layout.Namespace).Get(ctx, "default", metav1.GetOptions{}); err != nil {
				return err
			}
			_, err := core.ConfigMaps(layout.Namespace).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
			return err
		},
	}
}

func scheduler() process.Spec {
	const port = 10259
	return process.Spec{
		Name: "kube-scheduler",
		Argv: append([]string{
			"kube-scheduler",
			"--bind-address=" + layout.LoopbackIP,
			fmt.Sprint("--secure-port=", port),
			// Spares it the time that it takes to make a key of its own.
			"--tls-cert-file=" + layout.ServingCert,
			"--tls-private-key-file=" + layout.ServingKey,
		}, controllerFlags()...),
		Ready: process.TCP(layout.Loopback(port)),
	}
}

// startProvisioner offers the default StorageClass until ctx ends.
func (s *supervisor) startProvisioner(ctx context.Context) error {
	class := storagev1ac.StorageClass("standard").
		WithAnnotations(map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}).
		WithProvisioner(provisioner.Name).
		WithReclaimPolicy(corev1.PersistentVolumeReclaimDelete).
		WithVolumeBindingMode(storagev1.VolumeBindingWaitForFirstConsumer).
		WithAllowedTopologies(corev1ac.TopologySelectorTerm().WithMatchLabelExpressions(
			corev1ac.TopologySelectorLabelRequirement().WithKey(corev1.LabelHostname).WithValues(layout.Node)))
	if _, err := s.kube.StorageV1().StorageClasses().Apply(ctx, class, applyOptions); err != nil {
		return fmt.Errorf("create the default StorageClass: %w", err)
	}
	return provisioner.Provisioner{Client: s.kube, Node: layout.Node, Root: layout.Provisioned}.Start(ctx)
}
