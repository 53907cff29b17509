package lifecycle

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/stowage-dev/stowage/tests/lab"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

//go:embed values.yaml
var valuesTemplate string

// installChart deploys the owners' agents and the node plugin. build is the
// digest of their image. The chart may be the last release's, whose schema lacks some of the values.
func (c Checkout) installChart(ctx context.Context, owners []storagehost.Owner, build string) error {
	chart := filepath.Join(string(c), "deploy", "helm", "stowage")
	all, err := chartValues(owners, build)
	if err != nil {
		return err
	}
	if err := writeCertificate(ctx); err != nil {
		return err
	}
	// The chart refuses an NFS class beside the second owner, which has two pools.
	// It shares stowage-defaults with the supervisor, and each writes only its own keys.
	if _, err := tool(ctx, all, "helm", "upgrade", "--install", "lab", chart, "--values=-", "--set=storageClasses.stowage-nfs.enabled=false",
		"--skip-crds", "--take-ownership", "--force-conflicts", "--history-max=2", "--skip-schema-validation"); err != nil {
		return err
	}

	// So that class is the one that the chart renders for the first owner alone.
	first, err := chartValues(owners[:1], build)
	if err != nil {
		return err
	}
	class, err := tool(ctx, first, "helm", "template", "lab", chart, "--values=-", "--set=storageClasses.stowage-nvme.enabled=false",
		"--show-only=templates/classes.yaml", "--skip-schema-validation")
	if err != nil {
		return err
	}
	_, err = tool(ctx, class, "kubectl", "apply", "--server-side", "--force-conflicts", "--validate=false", "--filename=-")
	return err
}

// certificateSecret names the Secret with which the agents reach Temporal, or is "" where they need none.
func certificateSecret() string {
	if layout.OnPostgres() {
		return "temporal-storage"
	}
	return ""
}

func writeCertificate(ctx context.Context) error {
	if certificateSecret() == "" {
		return nil
	}
	secret, err := tool(ctx, nil, "kubectl", "create", "secret", "generic", certificateSecret(), "--dry-run=client", "--output=yaml",
		fmt.Sprintf("--from-file=%s/ca.crt,tls.crt=%[1]s/storage.crt,tls.key=%[1]s/storage.key", layout.TemporalCerts))
	if err == nil {
		_, err = tool(ctx, secret, "kubectl", "apply", "--filename=-")
	}
	return err
}

func chartValues(owners []storagehost.Owner, build string) ([]byte, error) {
	env, err := lab.Attach()
	if err != nil {
		return nil, err
	}
	temporal, err := netip.ParseAddrPort(env.PodTemporalAddress)
	if err != nil {
		return nil, err
	}
	repository, tag, _ := strings.Cut(layout.StowageImage, ":")
	functions := template.FuncMap{"agent": layout.Agent, "label": layout.PartLabel}
	var values bytes.Buffer
	err = template.Must(template.New("values").Funcs(functions).Parse(valuesTemplate)).Execute(&values, map[string]any{
		"Owners": owners, "Domain": layout.StorageDomain, "Network": layout.StorageCIDR, "NodePlugin": layout.NodePlugin,
		"Repository": repository, "Tag": tag, "BuildAnnotation": storagehost.BuildAnnotation, "Build": build,
		"CertificateSecret": certificateSecret(), "Temporal": temporal, "Bridge": temporal.Addr(), "BelowTemporal": temporal.Port() - 1, "AboveTemporal": temporal.Port() + 1,
	})
	return values.Bytes(), err
}

// restrictClusterPool leaves the cluster pool, from its next start, only the
// rights of the chart's account. It reports whether that is a change.
func restrictClusterPool() (changed bool, err error) {
	config, err := clientcmd.LoadFromFile(layout.ClusterKubeconfig)
	if err != nil {
		return false, err
	}
	for _, user := range config.AuthInfos {
		changed = changed || user.Impersonate == ""
		user.Impersonate = "system:serviceaccount:" + layout.Namespace + ":stowage-cluster"
	}
	return changed, clientcmd.WriteToFile(*config, layout.ClusterKubeconfig)
}

// tool runs helm or kubectl as the lab's administrator, and returns its output.
func tool(ctx context.Context, input []byte, name string, args ...string) ([]byte, error) {
	return toolIn(ctx, layout.Namespace, input, name, args...)
}

func toolIn(ctx context.Context, namespace string, input []byte, name string, args ...string) ([]byte, error) {
	tools, err := toolsDir()
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, filepath.Join(tools, name), append(args, "--kubeconfig="+layout.Kubeconfig, "--namespace="+namespace)...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", name, args[0], err, &stderr)
	}
	return output, nil
}
