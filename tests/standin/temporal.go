// Package standin gives the tests of the client and the server a real Temporal
// server, and workflows that keep the contract of package api while a test
// decides each step.
package standin

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"google.golang.org/grpc"

	"github.com/stowage-dev/stowage/api"
)

// The namespaces of the server.
const (
	// Served has a worker throughout.
	Served = "default"
	// Idle has a worker only while a test runs one.
	Idle = "idle"
)

var address string

// Main runs a package's tests with a Temporal dev server on loopback.
func Main(m *testing.M) {
	stop, err := start()
	if err != nil {
		fmt.Fprintln(os.Stderr, "these tests need Temporal's dev server (make setup):", err)
		os.Exit(1)
	}
	code := m.Run()
	stop()
	os.Exit(code)
}

func start() (stop func(), err error) {
	program, err := exec.LookPath("temporal")
	if err != nil {
		return nil, err
	}
	options := Options(Served)
	server, err := testsuite.StartDevServer(context.Background(), testsuite.DevServerOptions{
		ExistingPath:  program,
		ClientOptions: &options,
		SearchAttributes: temporal.NewSearchAttributes(
			temporal.NewSearchAttributeKeyKeyword(api.AttributeState).ValueSet(""),
			temporal.NewSearchAttributeKeyKeyword(api.AttributeName).ValueSet(""),
			temporal.NewSearchAttributeKeyKeyword(api.AttributeOwner).ValueSet(""),
			temporal.NewSearchAttributeKeyKeywordList(api.AttributeTags).ValueSet(nil),
		),
		ExtraArgs: []string{"--namespace", Idle},
		Stdout:    io.Discard,
		Stderr:    io.Discard,
	})
	if err != nil {
		return nil, err
	}
	address = server.FrontendHostPort()
	w := newWorker(server.Client())
	if err := w.Start(); err != nil {
		_ = server.Stop()
		return nil, err
	}
	return func() {
		w.Stop()
		_ = server.Stop()
	}, nil
}

// Options returns the way to a namespace of the server.
func Options(namespace string) client.Options {
	return client.Options{
		HostPort:  address,
		Namespace: namespace,
		Logger:    log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	}
}

// Connection is a Temporal client that counts its calls, and can fail them.
type Connection struct {
	client.Client

	mu      sync.Mutex
	calls   map[string]int
	failure error
}

// Connect returns a connection that ends with the test.
func Connect(t *testing.T, namespace string) *Connection {
	t.Helper()
	c := &Connection{calls: map[string]int{}}
	options := Options(namespace)
	options.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithUnaryInterceptor(c.intercept)}
	var err error
	c.Client, err = client.DialContext(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// Calls returns how often a method of Temporal's API has been called.
func (c *Connection) Calls(method string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[method]
}

// Fail makes every call return err, until it is called with nil.
func (c *Connection) Fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = err
}

func (c *Connection) intercept(
	ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	c.mu.Lock()
	c.calls[path.Base(method)]++
	failure := c.failure
	c.mu.Unlock()
	if failure != nil {
		return failure
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
