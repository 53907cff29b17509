package helm_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const fourUsers = `
webhook: {enabled: false}
stowageDefaults:
  server.requestTimeout: 5m
  storage.yaml:
    Kubernetes: {JobsNamespace: "${NAMESPACE}"}
    Server:
      BasicAuth: [{User: %s, Password: %s}, {User: u0, Password: p}, {User: u1, Password: p}, {User: u2, Password: p}]
`

func TestTheServerStaysUpWithinItsMemoryLimit(t *testing.T) {
	t.Parallel()
	const largest = tes.MaxLargeTaskBytes
	r := newRelease(t)
	r.deploy(t, labTemporal, fmt.Sprintf(fourUsers, user, password))
	r.tasks.Finish(t, r.submit(t, r.Script("true")), tes.Complete)
	before, server := r.lives(t, "server"), r.pods(t, "server")[0]
	require.Equal(t, "512Mi", server.Spec.Containers[0].Resources.Limits.Memory().String())
	endpoint, err := url.Parse(r.tesURL(t) + "/tasks")
	require.NoError(t, err)

	// flood sends requests, each of which announces the largest body and sends this one. It returns once that many are answered.
	flood := func(body string, requests, answers int) (statuses map[int]int) {
		var senders sync.WaitGroup
		defer senders.Wait()
		replies := make(chan *http.Response, requests)
		for i := range cap(replies) {
			conn, err := r.Lab.DialContext(harness.Context(t), "tcp", endpoint.Host)
			require.NoError(t, err)
			defer conn.Close()
			request := http.Request{Header: http.Header{}}
			request.SetBasicAuth(fmt.Sprint("u", i%3), "p")
			senders.Go(func() {
				head := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: stowage\r\nAuthorization: %s\r\nContent-Length: %d\r\n\r\n", endpoint.Path, request.Header.Get("Authorization"), largest)
				_, _ = io.Copy(conn, io.MultiReader(strings.NewReader(head), strings.NewReader(body))) // A refusal closes the connection.
			})
			senders.Go(func() {
				reply, _ := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // The connection is closed.
				replies <- reply
			})
		}
		statuses = map[int]int{}
		for range answers {
			reply := <-replies
			require.NotNil(t, reply, "a request got no answer")
			statuses[reply.StatusCode]++
			assert.Equal(t, reply.StatusCode != http.StatusBadRequest, reply.Header.Get("Retry-After") != "", reply.Status)
		}
		r.fetch(t, http.MethodGet, endpoint.String(), nil)
		return statuses
	}
	// Two bodies fit.
	t.Log("stalled bodies:", flood(strings.Repeat(" ", largest-1), 100, 98))
	// No body takes more memory to parse than a list of empty objects.
	dense := `{"inputs":[{}` + strings.Repeat(",{}", largest/3-10) + "]}"
	t.Log("dense bodies:", flood(dense+strings.Repeat(" ", largest-len(dense)), 100, 100))
	// A body that arrives alone is parsed whole, and planned too. This installation has no archive, so it is then refused.
	large, err := json.Marshal(r.tasks.Gather(tes.MaxInputs, func(int) string { return "https://example.invalid/" + strings.Repeat("a", 100) }))
	require.NoError(t, err)
	for _, body := range []string{string(large), dense, string(large)} {
		assert.Equal(t, map[int]int{http.StatusBadRequest: 1}, flood(body+strings.Repeat(" ", largest-len(body)), 1, 1))
	}

	assert.Equal(t, before, r.lives(t, "server"))
	r.tasks.Finish(t, r.submit(t, r.Script("true")), tes.Complete)
	_, container, _ := strings.Cut(before[0], "://")
	const peak = `for file in $(grep -l "$0" /proc/[0-9]*/cgroup); do grep VmHWM "${file%/*}/status"; done`
	t.Log("the server's peak:", harness.Exec(t, r.Lab.Command(t.Context(), "sh", "-c", peak, container)).Stdout)
}
