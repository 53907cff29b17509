package clients

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const guarded = `
Kubernetes: {WorkerImage: "${STOWAGE_IMAGE}"}
LocalStorage: {AllowedDirs: ["${FILES}"]}
Server:
  BasicAuth:
    - {User: ada, Password: ada-password}
    - {User: ben, Password: ben-password}
    - {User: root, Password: root-password, Admin: true}
`

var serving = regexp.MustCompile(`serving the TES API.* address=(\S+)`)

// startServer starts a replica of an installation's TES server, and returns its address.
func startServer(t *testing.T, in *harness.Installation) string {
	t.Helper()
	log, err := os.Create(t.TempDir() + "/server.log")
	require.NoError(t, err)
	defer log.Close()
	server := in.Command(t.Context(), "stowage", "server")
	server.Stdout, server.Stderr, server.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The test's context kills it.
	harness.Eventually(t, func(c *assert.CollectT) { assert.Regexp(c, "serving the TES API|stowage: ", read(t, log.Name())) })
	match := serving.FindStringSubmatch(read(t, log.Name()))
	require.NotNil(t, match, read(t, log.Name()))
	return match[1]
}

type user struct {
	http           *http.Client
	name, password string
}

func (u user) call(t *testing.T, method, url string, body any) (status int, reply string) {
	t.Helper()
	encoded, err := json.Marshal(body)
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(harness.Context(t), method, url, bytes.NewReader(encoded))
	require.NoError(t, err)
	request.SetBasicAuth(u.name, u.password)
	response, err := u.http.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}

func TestOverTLSOnlyATasksOwnerAndAdminsReachItAtAnyReplica(t *testing.T) {
	t.Parallel()
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	require.NoError(t, err)
	dir, roots := t.TempDir(), x509.NewCertPool()
	harness.WriteFiles(t, dir, map[string]string{"tls.crt": string(certificate), "tls.key": string(key)})
	require.True(t, roots.AppendCertsFromPEM(certificate))
	in := harness.Install(t, harness.Options{Document: guarded, Settings: map[string]string{
		"server.listen": "127.0.0.1:0", "server.tlsCertFile": dir + "/tls.crt", "server.tlsKeyFile": dir + "/tls.key",
	}})
	first, second := "https://"+startServer(t, in)+"/ga4gh/tes/v1", "https://"+startServer(t, in)+"/ga4gh/tes/v1"
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	ada, ben, admin := user{client, "ada", "ada-password"}, user{client, "ben", "ben-password"}, user{client, "root", "root-password"}

	status, _ := user{client, "ada", "ben-password"}.call(t, http.MethodPost, first+"/tasks", in.Script("true"))
	assert.Equal(t, http.StatusUnauthorized, status)
	status, reply := ada.call(t, http.MethodPost, first+"/tasks", in.Script("sleep 3600"))
	require.Equal(t, http.StatusOK, status, reply)
	var created tes.Task
	require.NoError(t, json.Unmarshal([]byte(reply), &created))
	task := second + "/tasks/" + created.ID

	for who, want := range map[user]int{ada: http.StatusOK, admin: http.StatusOK, ben: http.StatusNotFound} {
		status, reply = who.call(t, http.MethodGet, task+"?view=FULL", nil)
		assert.Equal(t, want, status, "%s: %s", who.name, reply)
	}
	status, _ = ben.call(t, http.MethodPost, task+":cancel", struct{}{})
	assert.Equal(t, http.StatusNotFound, status)
	in.Await(t, api.TaskID(created.ID), harness.Running)
	for _, who := range []user{ada, admin} {
		harness.Eventually(t, func(c *assert.CollectT) {
			_, reply := who.call(t, http.MethodGet, second+"/tasks?state=RUNNING", nil)
			assert.Contains(c, reply, created.ID)
		})
	}
	status, reply = ben.call(t, http.MethodGet, second+"/tasks", nil)
	assert.Equal(t, http.StatusOK, status)
	assert.NotContains(t, reply, created.ID)

	status, reply = admin.call(t, http.MethodPost, task+":cancel", struct{}{})
	require.Equal(t, http.StatusOK, status, reply)
	in.Finish(t, api.TaskID(created.ID), tes.Canceled)
	assert.NotContains(t, in.Log(t), "ada-password")
}
