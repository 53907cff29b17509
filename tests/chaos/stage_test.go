package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/workers"
)

// stage is where trials run side by side. The control pool is the product's, run
// in this process so that an interceptor sees each step. All else is as it was.
type stage struct {
	*world
	// trials holds each *trial that is under way.
	trials sync.Map
	// verdicts holds what befell each step of each run, so that a replay agrees.
	verdicts sync.Map
	// sweeps is locked by a trial that must find a leak with its own sweep.
	sweeps sync.RWMutex
}

func newStage(t *testing.T, w *world) *stage {
	t.Helper()
	s := &stage{world: w}
	w.kill(api.PoolControl)
	t.Cleanup(func() { w.restart(t, api.PoolControl) })
	t.Setenv("KUBECONFIG", w.Kubeconfig)
	t.Setenv("NAMESPACE", w.Namespace)
	t.Setenv("TEMPORAL_ADDRESS", w.Lab.TemporalAddress)
	t.Setenv(api.EnvArchiveURL, "")
	process, err := workers.Connect(t.Context(), config.Source{Set: []string{"log.level=error"}})
	require.NoError(t, err)
	process.Close()
	options, err := w.Lab.TemporalOptions(w.TemporalNamespace)
	require.NoError(t, err)
	options.Interceptors = []interceptor.ClientInterceptor{&saboteur{stage: s}}
	process.Temporal, err = client.NewLazyClient(options)
	require.NoError(t, err)
	control, err := workers.Pool(api.PoolControl)
	require.NoError(t, err)
	stopped := make(chan error, 1)
	go func() { stopped <- process.Run(t.Context(), nil, control) }()
	t.Cleanup(func() {
		assert.NoError(t, <-stopped)
		process.Close()
	})

	latecomer := worker.New(w.Temporal, w.Namespace, worker.Options{LocalActivityWorkerOnly: true})
	latecomer.RegisterWorkflow(runLate)
	require.NoError(t, latecomer.Start())
	t.Cleanup(latecomer.Stop)

	w.detour.Store(new(detour(s.divert)))
	t.Cleanup(func() { w.detour.Store(nil) })
	return s
}

// trialOf returns the trial that a text names, or nil.
func (s *stage) trialOf(text string) *trial {
	for r := range s.trials.Range {
		if r.(*trial).owns(text) {
			return r.(*trial)
		}
	}
	return nil
}

func (s *stage) cancel(execution workflow.Execution) {
	// It may have closed by now.
	_ = s.Temporal.CancelWorkflow(context.Background(), execution.ID, execution.RunID)
}

// divert strikes the cluster pool's writes on their way to the API server.
func (s *stage) divert(w http.ResponseWriter, request *http.Request, next http.Handler) {
	body, _ := io.ReadAll(request.Body) // The API server refuses one that is cut short.
	send := func(ctx context.Context, w http.ResponseWriter) {
		copied := request.Clone(ctx)
		copied.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, copied)
	}
	befalls := none
	var sender workflow.Execution
	if r := s.trialOf(request.URL.Path + string(body)); r != nil && request.Method != http.MethodGet {
		write := step{request: request.Method + " " + resourceOf(request.URL.Path)}
		r.update(func() { write.activity, sender = r.latest.activity, r.execution })
		befalls = r.meet(write, func(ctx context.Context) error {
			send(ctx, httptest.NewRecorder())
			return nil
		})
	}
	switch befalls {
	case failBefore:
		refuse(w, http.StatusInternalServerError)
	case loseReply:
		send(request.Context(), httptest.NewRecorder())
		refuse(w, http.StatusGatewayTimeout)
	case cancelAndLate:
		s.cancel(sender)
		send(request.Context(), w)
	default:
		send(request.Context(), w)
	}
}

var resourcePath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/[^/]+)?/([^/]+)(?:/[^/]+(/.+)?)?$`)

// resourceOf returns a path's resource and subresource.
func resourceOf(path string) string { return resourcePath.ReplaceAllString(path, "$1$2") }

// refuse answers as the API server would.
func refuse(w http.ResponseWriter, code int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	// The sender may be gone.
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(code), Message: injected,
	})
}
