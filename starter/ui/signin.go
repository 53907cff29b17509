package ui

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// A browser cannot add a bearer token to its requests, so it keeps one in a cookie.
// No script can read that, and it counts only for the dashboard's pages.
const (
	tokenCookie = "stowage-token"
	// maxTokenBytes leaves room for the name in the 4096 bytes that browsers keep of a cookie.
	maxTokenBytes = 4000
)

func savedToken(r *http.Request) string {
	cookie, err := r.Cookie(tokenCookie)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// withToken returns the request with a bearer token, unless it has credentials of its own.
func withToken(r *http.Request, token string) *http.Request {
	if token != "" && r.Header.Get("Authorization") == "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+token)
	}
	return r
}

func (d *dashboard) signIn(ctx context.Context, v visit) error {
	token := strings.TrimSpace(v.PostFormValue("token"))
	if len(token) > maxTokenBytes {
		return problemf(http.StatusBadRequest, "the token has %d bytes, and a browser can keep %d; have a proxy send it as the Authorization header", len(token), maxTokenBytes)
	}
	if v.plainHTTP() && !v.onLoopback() {
		return problemf(http.StatusBadRequest, "a token is kept only over HTTPS or on localhost; open the dashboard by one of those")
	}
	alone := v.Clone(ctx)
	alone.Header.Del("Authorization")
	if _, err := d.Admit(withToken(alone, token)); err != nil {
		problem := d.explain(v, err)
		if problem.Status == http.StatusUnauthorized {
			// A Basic challenge would hide the reason behind the browser's dialog.
			problem.Header.Set("WWW-Authenticate", `Bearer realm="stowage"`)
		}
		return problem
	}
	http.SetCookie(v.w, v.cookie(token))
	return v.redirect(ownPage(v.PostFormValue("next")))
}

func signOut(_ context.Context, v visit) error {
	expired := v.cookie("")
	expired.MaxAge = -1
	http.SetCookie(v.w, expired)
	return v.redirect(Root)
}

func (v visit) cookie(token string) *http.Cookie {
	return &http.Cookie{Name: tokenCookie, Value: token, Path: Root, HttpOnly: true, Secure: !v.plainHTTP(), SameSite: http.SameSiteLaxMode}
}

// plainHTTP goes by the browser's account, since a proxy may have ended TLS.
func (v visit) plainHTTP() bool { return strings.HasPrefix(v.Header.Get("Origin"), "http://") }

func (v visit) onLoopback() bool {
	host := (&url.URL{Host: v.Host}).Hostname()
	return host == "localhost" || host == "127.0.0.1" || host == "::1"
}

// ownPage returns address if that is a page of the dashboard, and Root otherwise.
func ownPage(address string) string {
	target, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(address, Root) || !strings.HasPrefix(path.Clean(target.Path)+"/", Root) {
		return Root
	}
	return target.RequestURI()
}
