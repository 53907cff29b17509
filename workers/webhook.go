package workers

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/admission"
)

// The API server waits no longer than this for any webhook.
const reviewTimeout = 30 * time.Second

// Webhook is the Service that answers admission reviews. It needs no Temporal.
func Webhook(ctx context.Context, p *Process, ready func()) error {
	settings := p.Config.Current().AdmissionController
	// Handshakes are rare, so each reads the files, and a rotation needs no watch.
	certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(settings.CertDir, corev1.TLSCertKey), filepath.Join(settings.CertDir, corev1.TLSPrivateKeyKey))
		return &pair, err
	}
	if _, err := certificate(nil); err != nil {
		return fmt.Errorf("admissionController.webHook.certDir: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", settings.Listen)
	if err != nil {
		return fmt.Errorf("admissionController.webHook.listen: %w", err)
	}
	server := &http.Server{
		Handler:     p.reviews(),
		TLSConfig:   &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate},
		ReadTimeout: reviewTimeout,
		ErrorLog:    slog.NewLogLogger(p.Logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	ready()
	select {
	case err := <-failed:
		return fmt.Errorf("serve the webhook: %w", err)
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	return server.Shutdown(ctx)
}

func (p *Process) reviews() http.Handler {
	configMaps := admission.ConfigMaps{
		Client:    p.Kubernetes.CoreV1(),
		Namespace: p.Config.Current().Namespace,
		Names:     [2]string{config.DefaultsConfigMap, config.OverridesConfigMap},
		Validate:  config.ValidateConfigMap,
	}
	judgeOwnership := func(ctx context.Context, request *admissionv1.AdmissionRequest) error {
		return ownership(p.Config.Current()).Judge(ctx, request)
	}
	mux := http.NewServeMux()
	mux.Handle("POST /config", admission.Handler(configMaps.Judge, p.Logger))
	mux.Handle("POST /marks", admission.Handler(judgeOwnership, p.Logger))
	return mux
}

func ownership(current *config.Config) admission.Ownership {
	settings := current.AdmissionController
	var accounts []string
	for _, pool := range api.Pools() {
		// The chart names each pool's account this way.
		accounts = append(accounts, fmt.Sprintf("system:serviceaccount:%s:stowage-%s", current.Namespace, pool))
	}
	return admission.Ownership{
		Guards: func(namespace string) bool {
			return (len(settings.ProcessNamespaces) == 0 || settings.ProcessNamespaces.Match(namespace)) && !settings.BypassNamespaces.Match(namespace)
		},
		Accounts:         accounts,
		BypassAuth:       settings.BypassAuth,
		TrustControllers: settings.TrustControllers,
		SystemUsers:      settings.SystemUsers.Match,
		ExternalUsers:    settings.ExternalUsers.Match,
		ExternalGroups:   settings.ExternalGroups.Match,
	}
}
