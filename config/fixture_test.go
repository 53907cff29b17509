package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/features"
	clientfeaturestesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
)

const home = "home"

type data = map[string]string

// isolate hides the cluster and the Temporal of whoever runs the tests.
func isolate(t *testing.T) {
	t.Setenv("NAMESPACE", home)
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for _, k := range definitions() {
		for _, name := range k.env {
			t.Setenv(name, "")
		}
	}
}

func writeFile(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func configMap(name string, content data) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name}, Data: content}
}

// cluster is a Live on a fake API server.
type cluster struct {
	*Live
	t   *testing.T
	api *fake.Clientset
}

// fetched does what Fetch does once it has found a cluster.
func fetched(t *testing.T, source Source, objects ...runtime.Object) *cluster {
	t.Helper()
	base, err := source.load()
	require.NoError(t, err)
	clientfeaturestesting.SetFeatureDuringTest(t, features.WatchListClient, false) // The fake cannot stream a list.
	api := fake.NewClientset(objects...)
	live := &Live{process: base, client: api, cluster: &rest.Config{}}
	require.NoError(t, live.read(t.Context()))
	live.logger = slog.New(slog.DiscardHandler)
	return &cluster{Live: live, t: t, api: api}
}

func opened(t *testing.T, objects ...runtime.Object) *cluster {
	t.Helper()
	isolate(t)
	c := fetched(t, Source{}, objects...)
	require.NoError(t, c.follow(t.Context()))
	// The fake loses a deletion that falls between a list and its watch.
	c.eventually(func(t *assert.CollectT) {
		watches := 0
		for _, action := range c.api.Actions() {
			if action.GetVerb() == "watch" {
				watches++
			}
		}
		assert.Equal(t, 2, watches)
	})
	return c
}

func (c *cluster) eventually(check func(*assert.CollectT)) {
	c.t.Helper()
	require.EventuallyWithT(c.t, check, time.Minute, 5*time.Millisecond)
}

// apply sets a ConfigMap's content, or deletes it for nil, and waits until that has been judged.
func (c *cluster) apply(name string, content data) {
	c.t.Helper()
	ctx, configMaps := c.t.Context(), c.api.CoreV1().ConfigMaps(home)
	var want *corev1.ConfigMap
	var err error
	if content == nil {
		err = configMaps.Delete(ctx, name, metav1.DeleteOptions{})
	} else {
		want = configMap(name, content)
		if _, err = configMaps.Update(ctx, want, metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
			_, err = configMaps.Create(ctx, want, metav1.CreateOptions{})
		}
	}
	require.NoError(c.t, err)
	c.eventually(func(t *assert.CollectT) {
		c.reloading.Lock()
		defer c.reloading.Unlock()
		for _, seen := range c.configMaps {
			assert.True(t, seen.latest.origin != name || sameContent(seen.object, want))
		}
	})
}

func (c *cluster) entry(key string) Entry {
	for _, entry := range c.Report().Entries {
		if entry.Key == key {
			return entry
		}
	}
	return Entry{}
}
