//go:build livelab

package live

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAServiceAnswersPodsAndTheAPIServersNetwork(t *testing.T) {
	f := newFixture(t)
	f.start("web", f.Image, "echo hello >/tmp/index.html; exec httpd -f -h /tmp", nil)
	service, err := f.core.Services(f.namespace).Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"name": "web"}, Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	url := "http://" + service.Spec.ClusterIP

	client := http.Client{Transport: &http.Transport{DialContext: f.DialContext}, Timeout: 2 * time.Second}
	f.eventually(func(c *assert.CollectT) {
		response, err := client.Get(url)
		require.NoError(c, err)
		defer response.Body.Close()
		assert.Equal(c, http.StatusOK, response.StatusCode)
	})
	assert.Equal(t, "hello\n", f.run(f.Image, "wget -qO- "+url, nil))
}

func TestAPodReachesTheLabsServicesAndATestsOwnServer(t *testing.T) {
	f := newFixture(t)
	listener, err := f.Listen(t.Context())
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "from the test") }),
	}}
	server.Start()
	defer server.Close()

	script := fmt.Sprintf(`
		nc -w 5 $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT -e true
		nc -w 5 %s -e true
		wget -qO /dev/null %s/healthz
		wget -qO- %s`,
		strings.Replace(f.PodTemporalAddress, ":", " ", 1), f.PodS3URL, server.URL)
	assert.Equal(t, "from the test", f.run(f.Image, script, nil))
}

func TestNoRouteLeadsOutOfTheLab(t *testing.T) {
	f := newFixture(t)

	routes, err := f.Command(t.Context(), "ip", "route").Output()

	require.NoError(t, err)
	assert.Regexp(t, `^(10\.213\.\S+ dev lab0 .*\n)+$`, string(routes))
}

func TestAnAbsentImageFailsToPull(t *testing.T) {
	f := newFixture(t)

	f.start("absent", "images.invalid/none:1", "true", nil)

	f.await("absent", func(c *assert.CollectT, state corev1.ContainerState) {
		require.NotNil(c, state.Waiting)
		assert.Contains(c, []string{"ErrImagePull", "ImagePullBackOff"}, state.Waiting.Reason)
	})
}
