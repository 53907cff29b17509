package config

import (
	"errors"
	"fmt"
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// ErrNoCluster says that there is neither a kubeconfig nor a Pod's identity.
var ErrNoCluster = errors.New("no Kubernetes cluster is configured; set KUBECONFIG, or run inside a Pod")

func kubeconfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.WarnIfAllMissing = false
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
}

func findCluster() (*rest.Config, error) {
	cluster, err := kubeconfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoCluster
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	return cluster, nil
}

func findNamespace() string {
	if name := os.Getenv("NAMESPACE"); name != "" {
		return name
	}
	// With KUBECONFIG set, the Pod that this runs in may be in another cluster.
	if os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" {
		if name, err := os.ReadFile(podNamespaceFile); err == nil {
			return strings.TrimSpace(string(name))
		}
	}
	if raw, err := kubeconfig().RawConfig(); err == nil {
		if current := raw.Contexts[raw.CurrentContext]; current != nil && current.Namespace != "" {
			return current.Namespace
		}
	}
	return metav1.NamespaceDefault
}
