package jobs

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestTheWorkerImageIsDiscoveredFromStowagesOwnContainer(t *testing.T) {
	pods := map[string][]corev1.Container{
		"alone":  {{Name: "any", Image: "ours"}},
		"meshed": {{Name: "proxy", Image: "theirs"}, {Name: "stowage", Image: "ours"}},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		containers, found := pods[path.Base(r.URL.Path)]
		if !found {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(corev1.Pod{Spec: corev1.PodSpec{Containers: containers}}))
	}))
	defer server.Close()
	client := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})

	for name := range pods {
		image, err := ImageOf(t.Context(), client, "home", name)
		require.NoError(t, err)
		assert.Equal(t, "ours", image)
	}
	_, err := ImageOf(t.Context(), client, "home", "absent")
	assert.True(t, isPermanent(err))
	assert.ErrorContains(t, err, "Kubernetes.WorkerImage is not set")
}
