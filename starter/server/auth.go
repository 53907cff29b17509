package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/stowage-dev/stowage/internal/storageconfig"
)

// caller is who sent a request. The zero caller is anonymous.
type caller struct {
	// name owns the caller's tasks. It starts with the scheme that proved it,
	// so that a token's subject can never pass for a Basic user.
	name  string
	admin bool
	// Either user is set, or subject and groups are.
	user, subject string
	groups        []string
}

// seesAll reports whether the caller may see and cancel the tasks of others.
func (r request) seesAll() bool {
	return !byOwner(r.access) || (r.access.TaskAccess == storageconfig.AccessOwnerOrAdmin && r.caller.admin)
}

// sees reports whether the caller may see and change the tasks of owner.
func (r request) sees(owner string) bool { return r.seesAll() || owner == r.caller.name }

func byOwner(access storageconfig.Server) bool {
	return access.TaskAccess != "" && access.TaskAccess != storageconfig.AccessAll
}

func (h *handler) authenticate(r *http.Request, access storageconfig.Server) (caller, error) {
	if !access.HasAuth() {
		// Credentials are not looked at: clients that have none send blank ones.
		return caller{}, h.admitAnonymous(r, access)
	}
	if user, password, ok := r.BasicAuth(); ok && len(access.BasicAuth) > 0 {
		return h.checkPassword(access, user, password)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") && access.OidcAuth != nil {
		return h.checkToken(r.Context(), access, strings.TrimSpace(token))
	}
	return caller{}, unauthorized(access, "credentials are required")
}

// admitAnonymous is asked on each request, because a reload can remove the
// auth that the server started with.
func (h *handler) admitAnonymous(r *http.Request, access storageconfig.Server) error {
	const remedy = "set Server.BasicAuth or Server.OidcAuth"
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	switch {
	case byOwner(access):
		return problemf(http.StatusServiceUnavailable, "Server.TaskAccess needs to know who is calling; %s", remedy)
	case (h.exposed || beyondLoopback(local)) && !h.options.AllowUnauthenticated:
		return problemf(http.StatusServiceUnavailable, "the server is reachable from the network and has no authentication; %s", remedy)
	// A web page can point its own name at 127.0.0.1, and so count as same-origin.
	case local != nil && !h.options.AllowUnauthenticated && !loopbackHost(r.Host):
		return problemf(http.StatusForbidden, "without authentication, call the server as localhost or by its loopback address; or %s", remedy)
	default:
		return nil
	}
}

func loopbackHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return strings.EqualFold(name, "localhost") || net.ParseIP(name).IsLoopback()
}

func beyondLoopback(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && !tcp.IP.IsLoopback()
}

// checkPassword does the same work whichever user is named, so that its
// duration tells nothing about the users or their passwords.
func (h *handler) checkPassword(access storageconfig.Server, user, password string) (caller, error) {
	var found caller
	for _, credential := range access.BasicAuth {
		want, err := passwordOf(credential)
		sameUser, samePassword := equal(user, credential.User), equal(password, want)
		if sameUser && err != nil {
			h.options.Logger.Error("a user cannot sign in", "user", credential.User, "error", err)
		}
		if sameUser && samePassword && want != "" {
			found = caller{name: "basic:" + user, user: user, admin: credential.Admin}
		}
	}
	if found.name == "" {
		return caller{}, unauthorized(access, "the user or the password is wrong")
	}
	return found, nil
}

// passwordOf reads a PasswordFile each time, so that a rotated Secret counts at once.
func passwordOf(credential storageconfig.BasicCredential) (string, error) {
	if credential.PasswordFile == "" {
		return credential.Password, nil
	}
	content, err := os.ReadFile(credential.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("read the PasswordFile: %w", err)
	}
	password := strings.TrimRight(string(content), "\r\n")
	if password == "" {
		return "", fmt.Errorf("the PasswordFile %s is empty", credential.PasswordFile)
	}
	return password, nil
}

// equal compares digests, which hides the lengths as well.
func equal(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

func unauthorized(access storageconfig.Server, reason string) error {
	problem := problemf(http.StatusUnauthorized, "%s", reason)
	problem.header = http.Header{}
	if len(access.BasicAuth) > 0 {
		problem.header.Add("WWW-Authenticate", `Basic realm="stowage", charset="UTF-8"`)
	}
	if access.OidcAuth != nil {
		problem.header.Add("WWW-Authenticate", `Bearer realm="stowage"`)
	}
	return problem
}
