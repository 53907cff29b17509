package gcs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/storage"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
)

// metadataTimeout allows for the first seconds of a Pod, in which GKE's metadata server may not know it yet.
const metadataTimeout = 20 * time.Second

// signer adds a token to the requests for one server, and refuses all others, such as a redirect might lead to.
type signer struct {
	next   http.RoundTripper
	server *url.URL
	// credentials is nil for anonymous access.
	credentials *auth.Credentials
}

func newSigner(c transfer.Connection) (s signer, err error) {
	s.next = c.Transport
	if s.server, err = url.Parse(c.URL); err != nil {
		return s, err
	}
	options := &credentials.DetectOptions{Scopes: []string{storage.ScopeReadWrite}, UseSelfSignedJWT: true, Client: &http.Client{Transport: c.Transport}}
	switch c.Identity {
	case protocol.IdentitySecret:
		s.credentials, err = fromKey([]byte(c.Secret(protocol.GoogleCredentials)), options)
	case protocol.IdentityPod:
		if os.Getenv("GOOGLE_APPLICATION_CREDENTIALS") == "" && !hasWorkloadIdentity() {
			return s, errors.New("the worker Pod has no Google identity; turn on Workload Identity, or set CredentialsSecret or Anonymous")
		}
		s.credentials, err = credentials.DetectDefault(options)
	case protocol.IdentityAnonymous:
	}
	return s, err
}

// fromKey takes only the kinds of key that make the library read no file and run no program.
func fromKey(key []byte, options *credentials.DetectOptions) (*auth.Credentials, error) {
	var file struct {
		Type credentials.CredType `json:"type"`
	}
	if json.Unmarshal(key, &file) != nil || file.Type != credentials.ServiceAccount && file.Type != credentials.AuthorizedUser {
		return nil, fmt.Errorf("its CredentialsSecret must hold %s, the JSON key of a service account or a user", protocol.GoogleCredentials)
	}
	return credentials.NewCredentialsFromJSON(file.Type, key, options)
}

// hasWorkloadIdentity reports whether the metadata server is GKE's own, which gives
// a Pod the identity of its ServiceAccount. Any other gives the node's.
func hasWorkloadIdentity() bool {
	ctx, cancel := context.WithTimeout(context.Background(), metadataTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+cmp.Or(os.Getenv("GCE_METADATA_HOST"), "169.254.169.254"), nil)
	if err != nil {
		return false
	}
	request.Header.Set("Metadata-Flavor", "Google")
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		if response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request); err == nil {
			_ = response.Body.Close() // Only a header matters.
			return response.Header.Get("Server") == "GKE Metadata Server"
		}
	}
	return false
}

func (s signer) RoundTrip(request *http.Request) (*http.Response, error) {
	if to := request.URL; to.Scheme != s.server.Scheme || to.Host != s.server.Host {
		return nil, fmt.Errorf("the server has sent us on to %s, which is not its entry's Endpoint", to.Host)
	}
	if s.credentials != nil {
		token, err := s.credentials.Token(request.Context())
		if err != nil {
			return nil, err
		}
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+token.Value)
	}
	return s.next.RoundTrip(request)
}

// retrier repeats each request by itself, so that an outage costs an upload only one chunk. Google ignores bytes that it has already.
type retrier struct {
	transfer.Connection
	next http.RoundTripper
}

func (r retrier) RoundTrip(request *http.Request) (response *http.Response, err error) {
	err = r.Retry(request.Context(), func(ctx context.Context) (err error) {
		try := request.Clone(ctx)
		if request.GetBody != nil {
			if try.Body, err = request.GetBody(); err != nil {
				return err
			}
		}
		if response, err = r.next.RoundTrip(try); err != nil { //nolint:bodyclose // It is closed as sent, below.
			return err
		}
		// The body would end with this try's context.
		sent := response.Body
		defer sent.Close()
		body, err := io.ReadAll(sent)
		response.Body = io.NopCloser(bytes.NewReader(body))
		return err
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}
