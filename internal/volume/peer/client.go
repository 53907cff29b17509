package peer

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

const (
	dialTimeout       = 15 * time.Second
	maxComplaintBytes = 1 << 10
	maxManifestBytes  = 64 << 20
)

// Client reads one move's volume from its source.
type Client struct {
	http *http.Client
	base url.URL
}

// Dial returns the Client of a move, which talks only to the holder of a key.
func (i Identity) Dial(address string, key ed25519.PublicKey, move types.UID) *Client {
	config := i.config()
	config.InsecureSkipVerify = true // The key stands in for an authority and a name.
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if shown := keyOf(&state); shown == nil || !shown.Equal(key) {
			return errors.New("what answers there does not have the key that is on the StorageNode")
		}
		return nil
	}
	return &Client{
		base: url.URL{Scheme: "https", Host: address, Path: "/moves/" + string(move)},
		http: &http.Client{
			Transport:     &http.Transport{TLSClientConfig: config, TLSHandshakeTimeout: dialTimeout, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// Close ends the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Manifest returns what the copy must hold.
func (c *Client) Manifest(ctx context.Context) (manifest zfs.Manifest, _ error) {
	body, err := c.get(ctx, "manifest", nil)
	if err != nil {
		return manifest, err
	}
	defer body.Close()
	err = json.NewDecoder(io.LimitReader(body, maxManifestBytes)).Decode(&manifest)
	return manifest, err
}

// Fetch is a [zfs.Fetch].
func (c *Client) Fetch(ctx context.Context, request zfs.StreamRequest) (io.ReadCloser, error) {
	return c.get(ctx, "stream", url.Values{"snapshot": {request.Snapshot}, "from": {request.From}, "resume": {request.ResumeToken}})
}

func (c *Client) get(ctx context.Context, path string, query url.Values) (io.ReadCloser, error) {
	address := c.base.JoinPath(path)
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // Without the URL, which a resume token makes long.
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	complaint, _ := io.ReadAll(io.LimitReader(response.Body, maxComplaintBytes))
	if err = errors.New(strings.TrimSpace(string(complaint))); response.StatusCode == http.StatusGone {
		err = fmt.Errorf("%w at the source: %w", zfs.ErrNotFound, err)
	}
	return nil, err
}
