package supervisor

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/stowage-dev/stowage/deploy/image"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

const (
	s3SecretName         = "lab-s3"
	cacheName, cacheSize = "lab-cache", "20Gi"
)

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
	env := append(s.temporalEnv(strings.TrimPrefix(name, "stowage-")),
		"NAMESPACE="+layout.Namespace,
		"KUBECONFIG="+kubeconfig,
		// These are variables because the upgrade test's older build would refuse the settings.
		"STOWAGE_ALLOWED_NETWORKS="+layout.BridgeIP,
		"STOWAGE_DENIED_NETWORKS="+layout.Bridge(s.ports.Temporal),
		"STOWAGE_CACHE_CLAIM="+cacheName,
		"STOWAGE_CACHE_MAX_SIZE="+cacheSize,
		"STOWAGE_ARCHIVE_CREDENTIALS_SECRET="+s3SecretName,
	)
	for name, value := range layout.ArchiveEnv("http://" + layout.Bridge(s.ports.S3)) {
		env = append(env, name+"="+value)
	}
	return process.Spec{
		Name:  name,
		Argv:  append(argv, "--set", "health.listen="+health),
		Env:   env,
		Ready: process.HTTP("http://" + health + "/readyz"),
	}
}

// configureStowage writes what the chart would in a real cluster. Like the
// chart, it leaves the overrides in stowage-configs alone.
func (s *supervisor) configureStowage(ctx context.Context) error {
	program, err := os.ReadFile(layout.Bin + "/stowage")
	if err != nil && !os.IsNotExist(err) { // A bare lab has none.
		return err
	}
	// The upgrade test's older build would refuse a key that it does not know.
	settings, err := stowageDefaults(s.ports, bytes.Contains(program, []byte("AmazonURLs")))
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
	return s.makeCache(ctx)
}

// makeCache gives each node a folder of its own for the input cache, so that one claim serves every profile.
func (s *supervisor) makeCache(ctx context.Context) error {
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(cacheSize)}
	volume := corev1ac.PersistentVolume(cacheName).WithSpec(corev1ac.PersistentVolumeSpec().WithCapacity(size).WithAccessModes(corev1.ReadWriteMany).
		WithHostPath(corev1ac.HostPathVolumeSource().WithPath(layout.Cache).WithType(corev1.HostPathDirectoryOrCreate)).
		WithClaimRef(corev1ac.ObjectReference().WithNamespace(layout.Namespace).WithName(cacheName)))
	claim := corev1ac.PersistentVolumeClaim(cacheName, layout.Namespace).WithSpec(corev1ac.PersistentVolumeClaimSpec().
		WithStorageClassName("").WithVolumeName(cacheName).WithAccessModes(corev1.ReadWriteMany).WithResources(corev1ac.VolumeResourceRequirements().WithRequests(size)))
	core := s.kube.CoreV1()
	_, err := core.PersistentVolumes().Get(ctx, cacheName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = core.PersistentVolumes().Apply(ctx, volume, applyOptions)
	}
	if err == nil {
		_, err = core.PersistentVolumeClaims(layout.Namespace).Apply(ctx, claim, applyOptions)
	}
	if err != nil {
		return fmt.Errorf("make the input cache: %w", err)
	}
	return nil
}

func stowageDefaults(ports layout.Ports, amazonURLs bool) (map[string]string, error) {
	storage, err := render("storage.yaml", map[string]any{
		"AmazonURLs":   amazonURLs,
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
