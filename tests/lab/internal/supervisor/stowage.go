package supervisor

import (
	"context"
	"fmt"
	"strings"

	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/stowage-dev/stowage/deploy/image"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

const s3SecretName = "lab-s3"

func (s *supervisor) Reload(ctx context.Context) error {
	if err := s.WaitReady(ctx); err != nil {
		return err
	}
	spec, err := image.Stowage(layout.Bin, image.CABundle)
	if err != nil {
		return err
	}
	if err := loadImage(ctx, layout.StowageImage, spec); err != nil {
		return err
	}
	if err := s.installCRDs(ctx); err != nil {
		return err
	}
	if err := s.configureStowage(ctx); err != nil {
		return err
	}
	return s.parts.Start(ctx,
		s.stowage("stowage-control", layout.Kubeconfig, 8081, "worker", "--pool", "control"),
		s.stowage("stowage-cluster", layout.ClusterKubeconfig, 8082, "worker", "--pool", "cluster"),
		s.stowage("stowage-server", layout.Kubeconfig, 8083, "server", "--set", "server.listen="+layout.Loopback(s.ports.TES)),
	)
}

func (s *supervisor) stowage(name, kubeconfig string, healthPort int, args ...string) process.Spec {
	health := layout.Loopback(healthPort)
	argv := append([]string{layout.Bin + "/stowage"}, args...)
	return process.Spec{
		Name: name,
		Argv: append(argv, "--set", "health.listen="+health),
		Env: append(s.temporalEnv(strings.TrimPrefix(name, "stowage-")),
			"NAMESPACE="+layout.Namespace,
			"KUBECONFIG="+kubeconfig,
			// These are variables because the upgrade test's older build would refuse the settings.
			"STOWAGE_ALLOWED_NETWORKS="+layout.BridgeIP,
			"STOWAGE_DENIED_NETWORKS="+layout.Bridge(s.ports.Temporal),
		),
		Ready: process.HTTP("http://" + health + "/readyz"),
	}
}

// configureStowage writes what the chart would in a real cluster. Like the
// chart, it leaves the overrides in stowage-configs alone.
func (s *supervisor) configureStowage(ctx context.Context) error {
	settings, err := stowageDefaults(s.ports)
	if err != nil {
		return err
	}
	core := s.kube.CoreV1()
	if _, err := core.Namespaces().Apply(ctx, corev1ac.Namespace(layout.Namespace), applyOptions); err != nil {
		return fmt.Errorf("create Stowage's namespace: %w", err)
	}
	secret := corev1ac.Secret(s3SecretName, layout.Namespace).WithData(map[string][]byte{
		"AWS_ACCESS_KEY_ID":     []byte(layout.S3Key),
		"AWS_SECRET_ACCESS_KEY": []byte(layout.S3Secret),
	})
	if _, err := core.Secrets(layout.Namespace).Apply(ctx, secret, applyOptions); err != nil {
		return fmt.Errorf("write the S3 credentials: %w", err)
	}
	defaults := corev1ac.ConfigMap("stowage-defaults", layout.Namespace).WithData(settings)
	if _, err := core.ConfigMaps(layout.Namespace).Apply(ctx, defaults, applyOptions); err != nil {
		return fmt.Errorf("write Stowage's defaults: %w", err)
	}
	return nil
}

func stowageDefaults(ports layout.Ports) (map[string]string, error) {
	storage, err := render("storage.yaml", map[string]any{
		"Files":        layout.Files,
		"Image":        layout.StowageImage,
		"Node":         layout.Node,
		"S3Region":     layout.S3Region,
		"S3SecretName": s3SecretName,
		"S3URL":        "http://" + layout.Bridge(ports.S3),
		"Volumes":      layout.Volumes,
	})
	if err != nil {
		return nil, err
	}
	// The deadlines are short enough for a test to wait them out.
	return map[string]string{
		"service.imagePullTimeout": "30s",
		"sweep.grace":              "10s",
		"sweep.interval":           "30s",
		"temporal.uiURL":           "http://" + layout.Loopback(ports.TemporalUI),
		"volumeSets.enabled":       "true",
		"storage.yaml":             storage,
	}, nil
}
