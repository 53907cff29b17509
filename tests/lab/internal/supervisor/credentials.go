package supervisor

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

const (
	serviceAccountKey = layout.Config + "/service-account.key"
	tokenFile         = layout.Config + "/tokens.csv"
)

// writeCredentials makes the cluster's keys and its one administrator, who is
// every part of the lab and every test. It returns a client with that identity.
func writeCredentials(ports layout.Ports) (kubernetes.Interface, error) {
	addresses := []net.IP{net.ParseIP(layout.BridgeIP), net.ParseIP(layout.KubernetesServiceIP)}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(layout.LoopbackIP, addresses, []string{"kubernetes.default.svc"})
	if err != nil {
		return nil, fmt.Errorf("make the API server's certificate: %w", err)
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, fmt.Errorf("make the service accounts' key: %w", err)
	}
	token := rand.Text()

	const name = "stowage-lab"
	kubeconfig := clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: "https://" + layout.Loopback(ports.APIServer), CertificateAuthorityData: certPEM},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: layout.Namespace}},
		CurrentContext: name,
	}
	if err := errors.Join(
		os.WriteFile(layout.ServingCert, certPEM, 0o644),
		os.WriteFile(layout.ServingKey, keyPEM, 0o600),
		os.WriteFile(serviceAccountKey, signingKey, 0o600),
		os.WriteFile(tokenFile, []byte(token+",admin,admin,system:masters\n"), 0o600),
		clientcmd.WriteToFile(kubeconfig, layout.Kubeconfig),
		clientcmd.WriteToFile(kubeconfig, layout.ClusterKubeconfig),
	); err != nil {
		return nil, err
	}

	config, err := clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst = clientQPS, clientBurst
	return kubernetes.NewForConfig(config)
}
