package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/stowage-dev/stowage/internal/storageconfig"
)

const (
	discoveryPath = "/.well-known/openid-configuration"
	issuerTimeout = 10 * time.Second
	// discoveryPause keeps each request from calling an issuer that is down.
	discoveryPause = time.Second
)

// errIssuerDown is no verdict on the token, so the client should keep it and retry.
var errIssuerDown = errors.New("the OIDC issuer cannot be reached")

func (h *handler) checkToken(ctx context.Context, access storageconfig.Server, raw string) (caller, error) {
	settings := access.OidcAuth
	provider, err := h.issuers.provider(ctx, settings.ServiceConfigURL)
	if err != nil {
		return caller{}, fmt.Errorf("%w: %w", errIssuerDown, err)
	}
	token, err := provider.Verifier(&oidc.Config{ClientID: settings.RequireAudience}).Verify(ctx, raw)
	switch {
	// go-oidc has no type for this error.
	case err != nil && strings.HasPrefix(err.Error(), "failed to verify signature: fetching keys"):
		return caller{}, fmt.Errorf("%w: %w", errIssuerDown, err)
	case err != nil:
		return caller{}, unauthorized(access, fmt.Sprintf("the bearer token is not valid: %.300v", err))
	case token.Subject == "":
		return caller{}, unauthorized(access, "the bearer token has no subject")
	}
	granted := strings.Fields(strings.Join(append(claim(token, "scope"), claim(token, "scp")...), " "))
	for scope := range strings.FieldsSeq(settings.RequireScope) {
		if !slices.Contains(granted, scope) {
			return caller{}, problemf(http.StatusForbidden, "the bearer token lacks the scope %q", scope)
		}
	}
	// A subject is unique only within its issuer, and the issuer can be reconfigured.
	name := "oidc:" + token.Issuer + "#" + token.Subject
	return caller{
		name: name, admin: slices.Contains(settings.Admins, token.Subject),
		subject: token.Subject, groups: claim(token, cmp.Or(settings.GroupsClaim, "groups")),
	}, nil
}

// claim reads one that is a string or a list of strings. Any other has no values.
func claim(token *oidc.IDToken, name string) []string {
	var claims map[string]json.RawMessage
	var one string
	var many []string
	switch {
	case token.Claims(&claims) != nil:
	case json.Unmarshal(claims[name], &many) == nil:
		return many
	case json.Unmarshal(claims[name], &one) == nil:
		return []string{one}
	}
	return nil
}

// issuerCache discovers the issuer on first use, so that the server starts,
// and serves its Basic users, while the issuer is down.
type issuerCache struct {
	mu     sync.Mutex
	url    string
	found  *oidc.Provider
	err    error
	failed time.Time
}

func (c *issuerCache) provider(ctx context.Context, url string) (*oidc.Provider, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.url != url || (c.found == nil && time.Since(c.failed) >= discoveryPause) {
		c.url = url
		// Other requests wait for this result, so one client's leaving must not spoil it.
		if c.found, c.err = discover(context.WithoutCancel(ctx), url); c.err != nil {
			c.failed = time.Now()
		}
	}
	return c.found, c.err
}

func discover(ctx context.Context, url string) (*oidc.Provider, error) {
	ctx = oidc.ClientContext(ctx, &http.Client{Timeout: issuerTimeout})
	issuer := strings.TrimSuffix(strings.TrimSuffix(url, discoveryPath), "/")
	provider, err := oidc.NewProvider(ctx, issuer)
	// A discovery URL does not show whether the issuer's name ends in a slash.
	if mismatch, ok := errors.AsType[*oidc.IssuerMismatchError](err); ok && mismatch.Discovered == issuer+"/" {
		return oidc.NewProvider(ctx, mismatch.Discovered)
	}
	return provider, err
}
