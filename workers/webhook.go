package workers

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	ctrladmission "sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/admission"
	"github.com/stowage-dev/stowage/internal/httpserver"
)

// The API server waits no longer than this for any webhook.
const reviewTimeout = 30 * time.Second

// Webhook is the Service that answers admission reviews. It needs no Temporal.
func Webhook(ctx context.Context, p *Process, ready func()) error {
	settings := p.Config.Current().AdmissionController
	certificate, err := certwatcher.New(filepath.Join(settings.CertDir, corev1.TLSCertKey), filepath.Join(settings.CertDir, corev1.TLSPrivateKeyKey))
	if err != nil {
		return fmt.Errorf("admissionController.webHook.certDir: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", settings.Listen)
	if err != nil {
		return fmt.Errorf("admissionController.webHook.listen: %w", err)
	}
	ready()
	server := &http.Server{Handler: p.reviews(), ReadTimeout: reviewTimeout}
	if err := httpserver.Serve(ctx, server, listener, httpserver.Options{Certificate: certificate, ShutdownTimeout: stopTimeout, Logger: p.Logger}); err != nil {
		return fmt.Errorf("serve the webhook: %w", err)
	}
	return nil
}

func (p *Process) reviews() http.Handler {
	configMaps := admission.ConfigMaps{
		Client:    p.Kubernetes.CoreV1(),
		Namespace: p.Config.Current().Namespace,
		Names:     [2]string{config.DefaultsConfigMap, config.OverridesConfigMap},
		Validate:  config.ValidateConfigMap,
	}
	judgeOwnership := func(ctx context.Context, request ctrladmission.Request) ctrladmission.Response {
		return ownership(p.Config.Current()).Judge(ctx, request)
	}
	mux := http.NewServeMux()
	mux.Handle("POST /config", admission.Handler(configMaps.Judge, p.Logger))
	mux.Handle("POST /marks", admission.Handler(judgeOwnership, p.Logger))
	mux.Handle("POST /namespaces", admission.Handler(admission.Namespaces{Client: p.Kubernetes.BatchV1()}.Judge, p.Logger))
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
