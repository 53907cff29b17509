// Package dashboard drives the dashboard in Chromium, against real tasks.
package dashboard

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const document = `
Kubernetes: {WorkerImage: "${STOWAGE_IMAGE}"}
LocalStorage: {AllowedDirs: ["${FILES}"]}
`

// site is an installation with a TES server, and a browser for it.
type site struct {
	*harness.Stowage
	browser
}

// newSite makes an installation, with more in its storage document. Its archive is a folder, so a running task has only its tails.
func newSite(t *testing.T, more string) site {
	t.Helper()
	t.Parallel()
	address := harness.FreeAddress(t)
	in := harness.Install(t, harness.Options{
		Document: document + more, Archive: "file://" + harness.Shared(t).Dir(t),
		Settings: map[string]string{"server.listen": address, "temporal.uiURL": "http://127.0.0.1:8233"},
	})
	server := in.Command(t.Context(), "stowage", "server")
	server.Stderr, server.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The test's context kills it.
	s := site{in.Stowage, newBrowser(t, "http://"+address)}
	harness.Eventually(t, func(c *assert.CollectT) {
		response, err := http.Get(s.server + "/ui/static/icon.svg")
		require.NoError(c, err)
		response.Body.Close()
	})
	return s
}

func (s site) submitAs(owner string, task tes.Task) api.TaskID {
	s.t.Helper()
	id, err := s.Client.Submit(harness.Context(s.t), task, starter.WithOwner(owner))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = s.Client.Cancel(context.WithoutCancel(s.t.Context()), id) })
	return id
}

// awaitClosed waits until a task's page has stopped changing.
func (s site) awaitClosed(id api.TaskID) {
	s.t.Helper()
	harness.Eventually(s.t, func(c *assert.CollectT) {
		task, err := s.Client.Describe(s.t.Context(), id)
		require.NoError(c, err)
		assert.True(c, task.Closed)
	})
}

func pageOf(id api.TaskID) string { return "/ui/tasks/" + string(id) }

// issuer is an OpenID Connect provider on loopback.
type issuer struct {
	url string
	key ed25519.PrivateKey
}

func newIssuer(t *testing.T) issuer {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	provider := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: public, KeyID: "key", Algorithm: oidc.EdDSA}}, Algorithms: []string{oidc.EdDSA}}
	server := httptest.NewServer(provider)
	t.Cleanup(server.Close)
	provider.SetIssuer(server.URL)
	return issuer{server.URL, private}
}

func (i issuer) token(subject string) string {
	claims := fmt.Sprintf(`{"iss": %q, "aud": "stowage", "sub": %q, "exp": %d}`, i.url, subject, time.Now().Add(time.Hour).Unix())
	return oidctest.SignIDToken(i.key, "key", oidc.EdDSA, claims)
}

func (i issuer) owner(subject string) string { return "oidc:" + i.url + "#" + subject }
