package helm_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/doctor"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const user, password = "ada", "lab-only"

// fetch makes a request inside the lab's network, on a connection of its own.
func (r *release) fetch(t require.TestingT, method, url string, body []byte) []byte {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	require.NoError(t, err)
	request.SetBasicAuth(user, password)
	client := http.Client{Timeout: harness.Patience, Transport: &http.Transport{DialContext: r.Lab.DialContext, DisableKeepAlives: true}}
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s", content)
	return content
}

func (r *release) tesURL(t require.TestingT) string {
	service, err := r.Kube.CoreV1().Services(r.Namespace).Get(context.Background(), "stowage-server", metav1.GetOptions{})
	require.NoError(t, err)
	return fmt.Sprintf("http://%s:8000/ga4gh/tes/v1", service.Spec.ClusterIP)
}

// submit sends a task through the deployed TES Service.
func (r *release) submit(t *testing.T, task tes.Task) api.TaskID {
	t.Helper()
	// A Service routes a moment after its Pod is ready.
	harness.Eventually(t, func(c *assert.CollectT) { r.fetch(c, http.MethodGet, r.tesURL(c)+"/tasks", nil) })
	body, err := json.Marshal(task)
	require.NoError(t, err)
	var created struct{ ID api.TaskID }
	require.NoError(t, json.Unmarshal(r.fetch(t, http.MethodPost, r.tesURL(t)+"/tasks", body), &created))
	return created.ID
}

// state reads a task's state through the deployed TES Service.
func (r *release) state(t require.TestingT, id api.TaskID) tes.State {
	var task struct{ State tes.State }
	require.NoError(t, json.Unmarshal(r.fetch(t, http.MethodGet, r.tesURL(t)+"/tasks/"+string(id), nil), &task))
	return task.State
}

func (r *release) metrics(t require.TestingT, component string) string {
	pods := r.pods(t, component)
	require.Len(t, pods, 1)
	return string(r.fetch(t, http.MethodGet, "http://"+pods[0].Status.PodIP+":8081/metrics", nil))
}

// gate returns a script that waits until open is called.
func gate(t *testing.T, s *harness.Stowage) (script string, open func()) {
	t.Helper()
	listener, err := s.Lab.Listen(t.Context())
	require.NoError(t, err)
	opened := make(chan struct{})
	server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-opened })}
	go func() { _ = server.Serve(listener) }()
	open = sync.OnceFunc(func() { close(opened) })
	t.Cleanup(func() {
		open()
		assert.NoError(t, server.Close())
	})
	return "wget -qO- http://" + listener.Addr().String(), open
}

// examine runs the doctor, and checks that its exit code agrees with its report.
func examine(t *testing.T, s *harness.Stowage, args ...string) doctor.Report {
	t.Helper()
	outcome := s.CLI(t, "", append([]string{"doctor", "-o", "json"}, args...)...)
	var report doctor.Report
	require.NoError(t, json.Unmarshal([]byte(outcome.Stdout), &report), outcome.Stderr)
	assert.Equal(t, report.Healthy, outcome.ExitCode == 0)
	return report
}

// checks lists the names of the checks that came out one way.
func checks(report doctor.Report, verdict api.Verdict) []string {
	var names []string
	for _, finding := range report.Findings {
		if finding.Verdict == verdict {
			names = append(names, finding.Check)
		}
	}
	return names
}
