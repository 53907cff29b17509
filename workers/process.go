package workers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
)

// Temporal may start at the same moment as Stowage.
const connectTimeout = 2 * time.Minute

// Process holds what the services of one process share.
type Process struct {
	Config     *config.Live
	Logger     *slog.Logger
	Temporal   client.Client
	Kubernetes kubernetes.Interface
	Metrics    *prometheus.Registry
	// Installation is the ID of the Temporal namespace. Objects carry it, so
	// that two installations in one cluster never sweep each other's tasks.
	Installation string
	// ArchiveRecord stores the record of a task's workflow once that has closed. Only the
	// client can read a record, so the caller must set this for the pools of an installation that has an archive.
	ArchiveRecord func(ctx context.Context, id api.TaskID, runID string) error

	health     health
	sdkMetrics sdkMetrics
}

// Open loads the configuration and connects to Kubernetes, for a Service that
// needs no Temporal.
func Open(ctx context.Context, source config.Source) (*Process, error) {
	live, err := config.Open(ctx, source)
	if err != nil {
		return nil, err
	}
	p := &Process{Config: live, Logger: live.Logger(), Metrics: prometheus.NewRegistry()}
	klog.SetSlogLogger(p.Logger)
	ctrllog.SetLogger(controllerRuntimeLog(p.Logger))
	p.Metrics.MustRegister(live.Collector(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	cluster := live.RESTConfig()
	cluster.ContentType, cluster.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	if p.Kubernetes, err = kubernetes.NewForConfig(cluster); err != nil {
		return nil, fmt.Errorf("connect to Kubernetes: %w", err)
	}
	return p, nil
}

// Connect is Open, and also connects to Temporal.
func Connect(ctx context.Context, source config.Source) (*Process, error) {
	p, err := Open(ctx, source)
	if err != nil {
		return nil, err
	}
	options, err := p.Config.Current().TemporalOptions()
	if err != nil {
		return nil, err
	}
	p.sdkMetrics = newSDKMetrics()
	p.Metrics.MustRegister(p.sdkMetrics)
	options.MetricsHandler = p.sdkMetrics
	options.Logger = log.NewStructuredLogger(slog.New(sdkLog{p.Logger.Handler()}))
	if p.Temporal, err = client.NewLazyClient(options); err != nil {
		return nil, fmt.Errorf("connect to Temporal: %w", err)
	}
	if err := p.identify(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close closes the connection to Temporal.
func (p *Process) Close() { p.Temporal.Close() }

func (p *Process) identify(ctx context.Context) error {
	temporal := p.Config.Current().Temporal
	deadline := time.Now().Add(connectTimeout)
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		described, err := p.Temporal.WorkflowService().DescribeNamespace(attempt, &workflowservice.DescribeNamespaceRequest{Namespace: temporal.Namespace})
		cancel()
		if err == nil {
			p.Installation = described.GetNamespaceInfo().GetId()
			return nil
		}
		err = fmt.Errorf("reach the Temporal namespace %q at %s: %w", temporal.Namespace, temporal.Address, err)
		if _, denied := errors.AsType[*serviceerror.PermissionDenied](err); denied || time.Now().After(deadline) {
			return err
		}
		p.Logger.WarnContext(ctx, "waiting for Temporal", "error", err)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
