package config

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/stowage-dev/stowage/internal/k8s"
)

// Live is the configuration of a running process. It is safe for concurrent use.
type Live struct {
	process process
	client  kubernetes.Interface
	cluster *rest.Config
	level   slog.LevelVar
	logger  *slog.Logger
	// applied and rejected count the updates of the ConfigMaps.
	applied, rejected atomic.Int64

	// state is replaced whole, so a reader never sees half of an update.
	state atomic.Pointer[state]

	// reloading puts updates in one order.
	reloading sync.Mutex
	// configMaps holds the defaults, then the overrides.
	configMaps [2]tracked
}

// state is what the process runs on, and what it would run on after a restart.
type state struct {
	running, wanted resolution
	// refused is the error of each ConfigMap whose present content is not in use.
	refused error
}

// Open reads the configuration, and follows the ConfigMaps until ctx ends. It
// fails if one of them is not valid: a new process has no last good content,
// and must not run tasks on defaults in its place.
func Open(ctx context.Context, source Source) (*Live, error) {
	live, err := Fetch(ctx, source)
	if err != nil {
		return nil, err
	}
	if err := live.follow(ctx); err != nil {
		return nil, err
	}
	return live, nil
}

// Fetch reads the configuration once, for a command that runs no tasks. It uses
// what is valid of a ConfigMap that is not, and says so in Report.LastError.
func Fetch(ctx context.Context, source Source) (*Live, error) {
	cluster, err := findCluster()
	if err != nil {
		return nil, err
	}
	base, err := source.load()
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return nil, fmt.Errorf("connect to Kubernetes: %w", err)
	}
	live := &Live{process: base, client: client, cluster: cluster}
	if err := live.read(ctx); err != nil {
		return nil, err
	}
	return live, nil
}

// read makes the first state.
func (l *Live) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	namespace := l.process.namespace
	var refused error
	for i, name := range []string{DefaultsConfigMap, OverridesConfigMap} {
		configMap, err := k8s.Optional(l.client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{}))
		if err != nil {
			return fmt.Errorf("read ConfigMap %s/%s: %w", namespace, name, err)
		}
		content := readConfigMap(name, configMap, namespace)
		l.configMaps[i] = tracked{object: configMap, latest: content, good: content}
		refused = errors.Join(refused, refusal(content, nil))
	}
	first, together := l.process.resolve(l.configMaps[0].good, l.configMaps[1].good)
	if refused == nil {
		refused = invalid("the configuration", together.Err())
	}
	l.begin(first, refused)
	return nil
}

func (l *Live) begin(first resolution, refused error) {
	l.state.Store(&state{running: first, wanted: first, refused: refused})
	l.level.Set(first.config.Log.Level)
	l.logger = slog.New(first.config.Log.handler(&l.level))
}

func (l Log) handler(level slog.Leveler) slog.Handler {
	if l.Format == "json" {
		return slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})
	}
	return slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})
}

// Current returns the configuration in force. Call it once for each piece of
// work, so that the work sees one configuration throughout.
func (l *Live) Current() *Config { return l.state.Load().running.config }

// RESTConfig returns a new copy of the way to the cluster, with the configured rate.
func (l *Live) RESTConfig() *rest.Config {
	cluster, limits := rest.CopyConfig(l.cluster), l.Current().Kubernetes
	cluster.QPS, cluster.Burst = limits.QPS, limits.Burst
	doubtRefusals(cluster)
	return cluster
}

// Logger returns a logger to standard error whose level follows log.level.
func (l *Live) Logger() *slog.Logger { return l.logger }
