package server

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/standin"
)

// public is an address from a range reserved for documentation. No test binds or dials it.
var public = &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 8000}

// publicListener is a loopback listener that claims to be public.
type publicListener struct{ net.Listener }

func (publicListener) Addr() net.Addr { return public }

// start runs Serve on loopback. Its stop waits until Serve has returned.
func start(t *testing.T, options Options) (address string, stop func() error) {
	client := starter.New(standin.Connect(t, standin.Served))
	ready := make(chan net.Addr, 1)
	options.Listen, options.Logger, options.Ready = "127.0.0.1:0", quiet, func(a net.Addr) { ready <- a }
	ctx, cancel := context.WithCancel(t.Context())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return Serve(ctx, client, options.withDefaults()) })
	stop = func() error { cancel(); return group.Wait() }
	t.Cleanup(func() { assert.NoError(t, stop()) })
	select {
	case bound := <-ready:
		address = bound.String()
	case <-ctx.Done():
		t.Fatal(group.Wait())
	}
	return address, stop
}

func TestServeRefusesAPublicAddressWithoutAuth(t *testing.T) {
	for _, listen := range []string{":8000", "0.0.0.0:8000", "[::]:8000", public.String()} {
		_, err := listenAddress(Options{Listen: listen}.withDefaults())
		assert.ErrorIs(t, err, ErrUnauthenticated, listen)

		_, err = listenAddress(Options{Listen: listen, AllowUnauthenticated: true}.withDefaults())
		assert.NoError(t, err)
		_, err = listenAddress(Options{Listen: listen, Access: func() storageconfig.Server { return storageconfig.Server{BasicAuth: users} }})
		assert.NoError(t, err)
	}
	for _, listen := range []string{"", "localhost:8000", "[::1]:8000"} {
		_, err := listenAddress(Options{Listen: listen}.withDefaults())
		assert.NoError(t, err, listen)
	}
}

func TestAPublicServerClosesToEveryoneWhenItsAuthIsConfiguredAway(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	f := fixture{t: t, url: "http://" + listener.Addr().String(), access: &atomic.Pointer[storageconfig.Server]{}, header: http.Header{}}
	f.configure(storageconfig.Server{BasicAuth: users})
	options := Options{Logger: quiet, Access: func() storageconfig.Server { return *f.access.Load() }}
	var group errgroup.Group
	group.Go(func() error {
		return serve(t.Context(), publicListener{listener}, newHandler(starter.New(nil), options.withDefaults()))
	})
	t.Cleanup(func() { assert.NoError(t, group.Wait()) })

	alice := f.as("alice", "a")
	assert.Equal(t, http.StatusOK, alice.admission())
	f.configure(storageconfig.Server{})
	assert.Equal(t, http.StatusServiceUnavailable, alice.admission())
	assert.Equal(t, http.StatusServiceUnavailable, f.admission())
}

func TestTheHandlerAloneRefusesAnonymousRequestsFromTheNetworkUnlessAllowed(t *testing.T) {
	for allowed, want := range map[bool]int{false: http.StatusServiceUnavailable, true: http.StatusOK} {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, public)
		reply := httptest.NewRecorder()
		handler := newHandler(starter.New(nil), Options{Logger: quiet, AllowUnauthenticated: allowed}.withDefaults())
		handler.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodGet, "/service-info", nil))
		assert.Equal(t, want, reply.Code)
	}
}

func TestAnAnonymousServerAnswersOnlyToLoopbackNames(t *testing.T) {
	ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	for host, want := range map[string]int{"localhost:8000": http.StatusOK, "[::1]:8000": http.StatusOK, "rebound.invalid:8000": http.StatusForbidden} {
		reply := httptest.NewRecorder()
		newHandler(starter.New(nil), Options{}.withDefaults()).ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodGet, "http://"+host+"/service-info", nil))
		assert.Equal(t, want, reply.Code, host)
	}
}

func TestShutdownLetsARequestInProgressFinish(t *testing.T) {
	t.Parallel()
	admitting, admit := make(chan struct{}), make(chan struct{})
	address, stop := start(t, Options{Admit: func(tes.Task) error {
		close(admitting)
		<-admit
		return nil
	}})
	var shutdown errgroup.Group
	shutdown.Go(func() error {
		<-admitting
		shutdown.Go(stop)
		defer close(admit)
		assert.Eventually(t, func() bool {
			connection, err := net.Dial("tcp", address)
			return err != nil || connection.Close() != nil
		}, time.Minute, 10*time.Millisecond)
		return nil
	})

	assert.NotEmpty(t, fixture{t: t, url: "http://" + address, header: http.Header{}}.create(hello))
	assert.NoError(t, shutdown.Wait())
}

func TestABodyThatNeverArrivesTimesOut(t *testing.T) {
	t.Parallel()
	address, _ := start(t, Options{RequestTimeout: 100 * time.Millisecond})
	connection, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer connection.Close()
	_, err = fmt.Fprint(connection, "POST /tasks HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{")
	require.NoError(t, err)

	reply, err := http.ReadResponse(bufio.NewReader(connection), nil)
	require.NoError(t, err)
	defer reply.Body.Close()
	assert.Equal(t, http.StatusRequestTimeout, reply.StatusCode)
}

// selfSigned is a certificate for loopback, with the PEM of it and its key.
type selfSigned struct {
	roots     *x509.CertPool
	cert, key []byte
}

func newSelfSigned(t *testing.T) selfSigned {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	s := selfSigned{
		roots: x509.NewCertPool(),
		cert:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		key:   pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}
	require.True(t, s.roots.AppendCertsFromPEM(s.cert))
	return s
}

// verify calls the server on a new connection that trusts only this certificate.
func (s selfSigned) verify(address string) error {
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: s.roots}, DisableKeepAlives: true}}
	reply, err := client.Get("https://" + address + "/service-info")
	if err != nil {
		return err
	}
	return reply.Body.Close()
}

func TestARotatedCertificateIsServedOnceBothFilesMatch(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	options := Options{TLSCertFile: filepath.Join(folder, "tls.crt"), TLSKeyFile: filepath.Join(folder, "tls.key")}
	old, renewed := newSelfSigned(t), newSelfSigned(t)
	require.NoError(t, os.WriteFile(options.TLSCertFile, old.cert, 0o600))
	require.NoError(t, os.WriteFile(options.TLSKeyFile, old.key, 0o600))
	address, _ := start(t, options)
	assert.NoError(t, old.verify(address))

	require.NoError(t, os.WriteFile(options.TLSCertFile, renewed.cert, 0o600))
	assert.NoError(t, old.verify(address))
	require.NoError(t, os.WriteFile(options.TLSKeyFile, renewed.key, 0o600))
	assert.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, renewed.verify(address)) }, time.Minute, 10*time.Millisecond)
}

func TestACertificateIsRotatedAsTheKubeletUpdatesASecret(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	data := filepath.Join(folder, "..data")
	project := func(s selfSigned) string {
		version := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(version, "tls.crt"), s.cert, 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(version, "tls.key"), s.key, 0o600))
		require.NoError(t, os.Symlink(version, data+"_tmp"))
		require.NoError(t, os.Rename(data+"_tmp", data))
		return version
	}
	options := Options{TLSCertFile: filepath.Join(folder, "tls.crt"), TLSKeyFile: filepath.Join(folder, "tls.key")}
	require.NoError(t, os.Symlink("..data/tls.crt", options.TLSCertFile))
	require.NoError(t, os.Symlink("..data/tls.key", options.TLSKeyFile))
	current := project(newSelfSigned(t))
	address, _ := start(t, options)

	for range 2 {
		renewed, previous := newSelfSigned(t), current
		current = project(renewed)
		require.NoError(t, os.RemoveAll(previous))
		assert.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, renewed.verify(address)) }, time.Minute, 10*time.Millisecond)
	}
}

func TestHTTPSOffersHTTP2AndNothingBelowTLS12(t *testing.T) {
	t.Parallel()
	folder, pair := t.TempDir(), newSelfSigned(t)
	options := Options{TLSCertFile: filepath.Join(folder, "tls.crt"), TLSKeyFile: filepath.Join(folder, "tls.key")}
	require.NoError(t, os.WriteFile(options.TLSCertFile, pair.cert, 0o600))
	require.NoError(t, os.WriteFile(options.TLSKeyFile, pair.key, 0o600))
	address, _ := start(t, options)

	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pair.roots}, ForceAttemptHTTP2: true}}
	reply, err := client.Get("https://" + address + "/service-info")
	require.NoError(t, err)
	defer reply.Body.Close()
	assert.Equal(t, "HTTP/2.0", reply.Proto)

	_, err = tls.Dial("tcp", address, &tls.Config{RootCAs: pair.roots, MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11})
	assert.ErrorContains(t, err, "protocol version")
}

func TestServeDoesNotFallBackToPlainTextWhenTLSCannotLoad(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for _, options := range []Options{{TLSCertFile: missing}, {TLSKeyFile: missing}, {TLSCertFile: missing, TLSKeyFile: missing}} {
		options.Listen = "127.0.0.1:0"
		assert.ErrorContains(t, Serve(t.Context(), starter.New(nil), options.withDefaults()), "TLS")
	}
}
