package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// world is an installation whose pools can be killed, robbed of rights and cut
// off, with all that the checker must know about it.
type world struct {
	*harness.Installation
	records *records.Client
	// host is nil without ZFS.
	host *storagehost.Host
	// dir holds the folders workspaces, which is behind every task's hostPath PV, outputs and cache.
	dir     string
	witness string
	// archive is a folder that only the cluster pool knows, so that every record there is a sweep's work.
	archive string
	metrics string
	// keyNamespace is where the lab's agents look for keys.
	keyNamespace string
	kills        map[api.Pool]func()
	detour       atomic.Pointer[detour]

	s3           *minio.Client
	bucket       string
	bucketDetour atomic.Pointer[detour]

	// tasks holds each *task by its name.
	tasks sync.Map
	// finished is a task that has come and gone.
	finished   api.TaskID
	bystanders inventory
	overlooked map[string]bool

	clusterStock, hostStock stocktaker
}

// detour serves a worker's request to the API server or to S3, in place of next.
type detour func(w http.ResponseWriter, r *http.Request, next http.Handler)

var (
	otherRights = []rbacv1.PolicyRule{
		{APIGroups: []string{"apiextensions.k8s.io", "apps", "autoscaling", "storage.k8s.io", "snapshot.storage.k8s.io", v1alpha1.GroupVersion.Group}, Resources: []string{"*"}, Verbs: []string{"*"}},
		{APIGroups: []string{""}, Verbs: []string{"*"}, Resources: []string{
			"events", "namespaces", "nodes", "persistentvolumeclaims", "persistentvolumeclaims/status", "pods", "secrets",
		}},
	}
	allRights = append(harness.VolumeRules("*"), otherRights...)
)

func newWorld(t *testing.T) *world {
	t.Helper()
	harness.SeizeStorageHost(t)
	shared := harness.Shared(t)
	w := &world{dir: shared.Dir(t), archive: shared.Dir(t), kills: map[api.Pool]func(){}, metrics: harness.FreeAddress(t)}
	var err error
	if w.keyNamespace = shared.Namespace; *withZFS {
		w.keyNamespace += "-keys"
		w.host, err = shared.Lab.StorageHost(t.Context())
		require.NoError(t, err, "or pass -zfs=false")
	}
	w.records, err = records.New(shared.REST)
	require.NoError(t, err)
	for _, folder := range []string{"workspaces", "outputs", "cache"} {
		require.NoError(t, os.Mkdir(filepath.Join(w.dir, folder), 0o777))
	}
	document, err := os.ReadFile("testdata/storage.yaml")
	require.NoError(t, err)

	fill := strings.NewReplacer("${DIR}", w.dir, "${S3_PROXY}", w.serveBucket(t, shared))

	standAside(t, shared)
	w.Installation = harness.Install(t, harness.Options{
		Document: fill.Replace(string(document)), ClusterRules: allRights, Intercept: w.intercept,
		TemporalNamespace: shared.TemporalNamespace, Stopped: true,
		Settings: map[string]string{
			"volumes.enabled": strconv.FormatBool(*withZFS), "volumes.keyNamespace": w.keyNamespace, "volumes.offlineAfter": "2m",
			"volumeSets.enabled": "true",
		},
	})
	t.Cleanup(func() {
		w.kill(api.PoolControl)
		w.kill(api.PoolCluster)
	})
	_, err = w.Kube.CoreV1().Secrets(w.Namespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "s3"},
		StringData: map[string]string{"AWS_ACCESS_KEY_ID": w.Lab.S3Key, "AWS_SECRET_ACCESS_KEY": w.Lab.S3Secret},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	w.ReachS3()
	w.restart(t, api.PoolControl)
	w.restart(t, api.PoolCluster)
	w.serveWitness(t)
	w.mountCache(t)
	w.plantBystanders(t)
	return w
}

// standAside moves the lab's own pools to another Temporal namespace, since the
// storage agents serve only the one. The settings are withdrawn at once: they
// hold until the next restart, so even a test that is killed leaves none behind.
func standAside(t *testing.T, lab *harness.Stowage) {
	t.Helper()
	const aside = "aside"
	ctx := context.WithoutCancel(t.Context())
	_, err := lab.Temporal.WorkflowService().RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
		Namespace: aside, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	if _, exists := errors.AsType[*serviceerror.NamespaceAlreadyExists](err); !exists {
		require.NoError(t, err)
	}
	override := func(settings map[string]string) {
		overrides := corev1ac.ConfigMap(config.OverridesConfigMap, lab.Namespace).WithData(settings)
		_, err := lab.Kube.CoreV1().ConfigMaps(lab.Namespace).Apply(ctx, overrides, metav1.ApplyOptions{FieldManager: "chaos"})
		require.NoError(t, err)
	}
	restart := func() {
		assert.NoError(t, errors.Join(lab.Lab.Restart(ctx, "stowage-control"), lab.Lab.Restart(ctx, "stowage-cluster")))
	}
	override(map[string]string{"temporal.namespace": aside, "volumes.enabled": "false", "volumeSets.enabled": "false"})
	defer override(nil)
	t.Cleanup(restart)
	restart()
}

func (w *world) kill(pool api.Pool) {
	if kill, running := w.kills[pool]; running {
		kill()
		delete(w.kills, pool)
	}
}

// restart kills a pool's process with SIGKILL, if it has one, and starts another.
func (w *world) restart(t *testing.T, pool api.Pool) {
	t.Helper()
	w.kill(pool)
	args := []string{"--pool", string(pool)}
	if pool == api.PoolControl {
		args = append(args, "--set", "sweep.interval=20s", "--set", "health.listen="+w.metrics)
	} else {
		args = append(args, "--set", "archive.url=file://"+w.archive)
	}
	w.kills[pool] = w.Spawn(t, args...)
}

func (w *world) intercept(next http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if divert := w.detour.Load(); divert != nil {
			(*divert)(rw, r, next)
		} else {
			next.ServeHTTP(rw, r)
		}
	})
}

func (w *world) ref(name string) v1alpha1.Ref {
	return v1alpha1.Ref{Namespace: w.Namespace, Name: name}
}

// sh runs a script on the storage host.
func (w *world) sh(ctx context.Context, format string, args ...any) (string, error) {
	output, err := w.host.Run(ctx, "sh", "-ec", fmt.Sprintf(format, args...))
	return strings.TrimSpace(output), err
}

// errLasting makes persevere give up at once.
var errLasting = errors.New("waiting cannot mend this")

// persevere repeats try until it succeeds, and returns its last error once patience runs out.
func persevere(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, *patience)
	defer cancel()
	var last error
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := try(ctx)
		if err == nil || errors.Is(err, errLasting) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(pause):
		}
	}
}
