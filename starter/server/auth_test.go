package server

import (
	"crypto/ed25519"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/standin"
)

var users = []storageconfig.BasicCredential{
	{User: "alice", Password: "a"}, {User: "bob", Password: "b"}, {User: "root", Password: "r", Admin: true},
}

type claims = map[string]any

// issuer is an OpenID Connect provider on loopback.
type issuer struct {
	name string
	key  ed25519.PrivateKey
	// failing is the path that answers with an error, if any.
	failing atomic.Value
}

func newIssuer(t *testing.T, suffix string) *issuer {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	i := &issuer{key: private}
	provider := &oidctest.Server{
		PublicKeys: []oidctest.PublicKey{{PublicKey: public, KeyID: "key", Algorithm: oidc.EdDSA}},
		Algorithms: []string{oidc.EdDSA},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if i.failing.Load() == r.URL.Path {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		provider.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	i.name = server.URL + suffix
	provider.SetIssuer(i.name)
	return i
}

func (i *issuer) settings() *storageconfig.OidcAuth {
	return &storageconfig.OidcAuth{ServiceConfigURL: i.name, RequireAudience: "stowage", RequireScope: "tasks", Admins: []string{"root"}}
}

// bearing returns a user with a valid token, but for the given claims.
func (f fixture) bearing(i *issuer, changes claims) fixture {
	all := claims{"iss": i.name, "aud": "stowage", "sub": "alice", "scope": "openid tasks", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, changes)
	payload, err := json.Marshal(all)
	require.NoError(f.t, err)
	return f.with("Authorization", "Bearer "+oidctest.SignIDToken(i.key, "key", oidc.EdDSA, string(payload)))
}

func (f fixture) admission() int { return f.get("/service-info").status }

func TestBasicAuthAdmitsOnlyAUserWithTheirOwnPassword(t *testing.T) {
	f := newFixture(t, Options{})
	assert.Equal(t, http.StatusOK, f.admission())
	f.configure(storageconfig.Server{BasicAuth: users})

	assert.Equal(t, http.StatusOK, f.as("alice", "a").admission())
	for _, stranger := range []fixture{f, f.as("", ""), f.as("alice", ""), f.as("alice", "b"), f.as("eve", "a"), f.with("Authorization", "Bearer a")} {
		refusal := stranger.post("/tasks", hello)
		assert.Equal(t, http.StatusUnauthorized, refusal.status)
		assert.Contains(t, refusal.header.Get("WWW-Authenticate"), "Basic")
	}
}

func TestAPasswordFileIsReadAfreshAndAdmitsNobodyWhenMissingOrEmpty(t *testing.T) {
	f := newFixture(t, Options{})
	file := filepath.Join(t.TempDir(), "password")
	f.configure(storageconfig.Server{BasicAuth: []storageconfig.BasicCredential{{User: "carol", PasswordFile: file}, users[0]}})
	assert.Equal(t, http.StatusUnauthorized, f.as("carol", "").admission())
	assert.Equal(t, http.StatusOK, f.as("alice", "a").admission())

	require.NoError(t, os.WriteFile(file, []byte("\n"), 0o600))
	assert.Equal(t, http.StatusUnauthorized, f.as("carol", "").admission())
	require.NoError(t, os.WriteFile(file, []byte("first\r\n"), 0o600))
	assert.Equal(t, http.StatusOK, f.as("carol", "first").admission())
	require.NoError(t, os.WriteFile(file, []byte("second"), 0o600))
	assert.Equal(t, http.StatusUnauthorized, f.as("carol", "first").admission())
	assert.Equal(t, http.StatusOK, f.as("carol", "second").admission())
}

func TestABearerTokenNeedsTheIssuerAudienceAndScope(t *testing.T) {
	f := newFixture(t, Options{})
	i, other := newIssuer(t, ""), newIssuer(t, "")
	f.configure(storageconfig.Server{OidcAuth: i.settings()})
	for name, c := range map[string]struct {
		user fixture
		want int
	}{
		"valid":            {f.bearing(i, nil), http.StatusOK},
		"scopes as a list": {f.bearing(i, claims{"scope": nil, "scp": []string{"tasks"}}), http.StatusOK},
		"another scope":    {f.bearing(i, claims{"scope": "tasks:read"}), http.StatusForbidden},
		"another audience": {f.bearing(i, claims{"aud": "mail"}), http.StatusUnauthorized},
		"another issuer":   {f.bearing(i, claims{"iss": other.name}), http.StatusUnauthorized},
		"another key":      {f.bearing(other, claims{"iss": i.name}), http.StatusUnauthorized},
		"expired":          {f.bearing(i, claims{"exp": 1}), http.StatusUnauthorized},
		"no subject":       {f.bearing(i, claims{"sub": ""}), http.StatusUnauthorized},
		"not a token":      {f.with("Authorization", "Bearer x"), http.StatusUnauthorized},
		"a password":       {f.as("alice", "a"), http.StatusUnauthorized},
	} {
		assert.Equal(t, c.want, c.user.admission(), name)
	}
}

func TestTheIssuerMayBeGivenByItsDiscoveryURLAndChangedLive(t *testing.T) {
	f := newFixture(t, Options{})
	first, second := newIssuer(t, ""), newIssuer(t, "/")
	f.configure(storageconfig.Server{OidcAuth: first.settings()})
	assert.Equal(t, http.StatusOK, f.bearing(first, nil).admission())

	settings := second.settings()
	settings.ServiceConfigURL += ".well-known/openid-configuration"
	f.configure(storageconfig.Server{OidcAuth: settings})
	assert.Equal(t, http.StatusOK, f.bearing(second, nil).admission())
	assert.Equal(t, http.StatusUnauthorized, f.bearing(first, nil).admission())
}

func TestAnIssuerThatIsDownDelaysOnlyItsOwnUsers(t *testing.T) {
	for _, path := range []string{discoveryPath, "/keys"} {
		t.Run(path, func(t *testing.T) {
			f := newFixture(t, Options{})
			i := newIssuer(t, "")
			i.failing.Store(path)
			f.configure(storageconfig.Server{BasicAuth: users, OidcAuth: i.settings()})
			user := f.bearing(i, nil)
			assert.Equal(t, http.StatusServiceUnavailable, user.admission())
			assert.Equal(t, http.StatusOK, f.as("alice", "a").admission())

			i.failing.Store("")
			standin.Eventually(t, func(c *assert.CollectT) {
				assert.Equal(c, http.StatusOK, user.send(c, http.MethodGet, "/service-info", "").status)
			})
		})
	}
}

func TestTaskAccessDecidesWhoGetsListsAndCancels(t *testing.T) {
	for access, want := range map[storageconfig.TaskAccess]struct{ others, admins bool }{
		storageconfig.AccessAll:          {others: true, admins: true},
		storageconfig.AccessOwnerOrAdmin: {admins: true},
		storageconfig.AccessOwner:        {},
	} {
		t.Run(string(access), func(t *testing.T) {
			f := newFixture(t, Options{})
			i := newIssuer(t, "")
			f.configure(storageconfig.Server{BasicAuth: users, OidcAuth: i.settings(), TaskAccess: access})
			alice := f.as("alice", "a")
			id := alice.named("", "")
			alice.awaitList("", id)

			check := func(user fixture, allowed bool) {
				status, listed := http.StatusNotFound, []string{}
				if allowed {
					status, listed = http.StatusOK, []string{id}
				}
				assert.Equal(t, status, user.get("/tasks/"+id).status)
				assert.Equal(t, status, user.get("/tasks/"+id+"?view=FULL").status)
				assert.Equal(t, status, user.post("/tasks/"+id+":cancel", "").status)
				user.awaitList("", listed...)
			}
			check(f.as("bob", "b"), want.others)
			check(f.bearing(i, claims{"sub": "alice"}), want.others)
			check(f.bearing(i, claims{"sub": "basic:alice"}), want.others)
			assert.Equal(t, want.others, f.temporal.Calls("RequestCancelWorkflowExecution") > 0)
			check(f.as("root", "r"), want.admins)
			check(f.bearing(i, claims{"sub": "root"}), want.admins)
			check(alice, true)
			alice.awaitState(id, tes.Canceling)
		})
	}
}

func TestTwoUsersWithOneIdempotencyKeyGetTwoTasks(t *testing.T) {
	f := newFixture(t, Options{})
	f.configure(storageconfig.Server{BasicAuth: users})
	f = f.with("Idempotency-Key", f.run)
	assert.NotEqual(t, f.as("alice", "a").create(hello), f.as("bob", "b").create(hello))
}

func TestAccessByOwnerServesNobodyWithoutAuth(t *testing.T) {
	f := newFixture(t, Options{})
	f.configure(storageconfig.Server{TaskAccess: storageconfig.AccessOwner})
	assert.Equal(t, http.StatusServiceUnavailable, f.get("/tasks").status)
}
