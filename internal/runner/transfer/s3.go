package transfer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const (
	// s3Silence leaves time for a server to assemble a multipart upload.
	s3Silence = 3 * time.Minute
	// partBytes is the usual length of one range or part of a large object.
	partBytes = 16 << 20
	// streams is the number of ranges or parts of one object in flight at once.
	streams = 8
)

var errNoCredentials = errors.New("no credentials")

type object struct{ bucket, key string }

// endpoint is one S3 service.
type endpoint struct {
	settings  protocol.S3Endpoint
	transport watchedTransport
	// connect is lazy, so that missing credentials fail only the tasks that need them.
	connect     func() (*minio.Core, error)
	read, write *route
	host        *host
	journal     *journal
	partBytes   int64
}

func newEndpoint(index int, settings protocol.S3Endpoint, hosts *hosts, journal *journal) *endpoint {
	_, name, _ := strings.Cut(Redact(settings.URL), "://")
	// The operator chose this address, so it needs no guard.
	transport := newTransport(http.ProxyFromEnvironment, nil, s3Silence)
	return &endpoint{
		settings:  settings,
		transport: transport,
		connect:   sync.OnceValues(func() (*minio.Core, error) { return connect(index, settings, transport) }),
		read:      newRoute(settings.Bucket, settings.Read),
		write:     newRoute(settings.Bucket, settings.Write),
		host:      hosts.named(strings.TrimSuffix(name, "/")),
		journal:   journal,
		partBytes: partBytes,
	}
}

func (e *endpoint) close() {
	e.transport.CloseIdleConnections()
	e.read.close()
	e.write.close()
}

// call makes a request, and repeats it while it fails in a way that may pass.
func (e *endpoint) call(ctx context.Context, request func(context.Context, *minio.Core) error) error {
	api, err := e.connect()
	if err != nil {
		return err
	}
	err = e.host.retry(ctx, true, func(ctx context.Context) error { return request(ctx, api) })
	if response, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return fmt.Errorf("the server answered %d: %w", response.StatusCode, err)
	}
	return err
}

func (e *endpoint) stat(ctx context.Context, o object) (info minio.ObjectInfo, err error) {
	err = e.call(ctx, func(ctx context.Context, api *minio.Core) error {
		info, err = api.StatObject(ctx, o.bucket, o.key, withChecksums())
		return err
	})
	return info, err
}

func withChecksums() minio.GetObjectOptions {
	var options minio.GetObjectOptions
	options.Set("X-Amz-Checksum-Mode", "ENABLED")
	return options
}

func hasStatus(err error, status int) bool {
	response, ok := errors.AsType[minio.ErrorResponse](err)
	return ok && response.StatusCode == status
}

func connect(index int, settings protocol.S3Endpoint, transport http.RoundTripper) (*minio.Core, error) {
	address, err := url.Parse(settings.URL)
	if err != nil {
		return nil, fmt.Errorf("GenericS3 Endpoint: %w", withoutURL(err))
	}
	signer, err := identity(index, settings.Identity)
	if err != nil {
		return nil, fmt.Errorf("%w for %s: %w", errNoCredentials, address.Host, err)
	}
	return minio.NewCore(address.Host, &minio.Options{
		Creds:     signer,
		Secure:    address.Scheme == "https",
		Region:    settings.Region,
		Transport: transport,
		// The library needs a second try to follow a bucket to its region. Our own
		// retries do the rest, because they also cover a body that breaks off.
		MaxRetries: 2,
	})
}

func identity(index int, kind protocol.Identity) (*credentials.Credentials, error) {
	switch kind {
	case protocol.IdentityAnonymous:
		return credentials.NewStatic("", "", "", credentials.SignatureAnonymous), nil
	case protocol.IdentitySecret:
		if keys := staticKeys(func(key protocol.SecretKey) string { return protocol.S3Env(index, key) }); keys != nil {
			return keys, nil
		}
		return nil, fmt.Errorf("its CredentialsSecret must hold %s and %s", protocol.AccessKeyID, protocol.SecretAccessKey)
	case protocol.IdentityPod:
		return podIdentity()
	}
	return nil, fmt.Errorf("the identity %q is unknown", kind)
}

// podIdentity never falls back on the node's metadata service: that role
// belongs to the node, and was not given to tasks.
func podIdentity() (*credentials.Credentials, error) {
	switch keys := staticKeys(func(key protocol.SecretKey) string { return string(key) }); {
	case keys != nil:
		return keys, nil
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return credentials.NewIAM(os.Getenv("AWS_ENDPOINT_URL_STS")), nil
	case os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return credentials.NewIAM(""), nil
	}
	return nil, errors.New("the worker Pod has no AWS identity; bind a role to its ServiceAccount, or set CredentialsSecret or Anonymous")
}

func staticKeys(variable func(protocol.SecretKey) string) *credentials.Credentials {
	// A Secret made from a file often ends in a newline, which no key does.
	get := func(key protocol.SecretKey) string { return strings.TrimSpace(os.Getenv(variable(key))) }
	if get(protocol.AccessKeyID) == "" || get(protocol.SecretAccessKey) == "" {
		return nil
	}
	return credentials.NewStaticV4(get(protocol.AccessKeyID), get(protocol.SecretAccessKey), get(protocol.SessionToken))
}
