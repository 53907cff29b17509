// Package stores runs, on loopback, an FTP server and emulators of Google Cloud Storage, Azure Blob Storage and DRS.
// `make setup-stores` installs their programs.
package stores

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// Bucket is the one bucket or container that each emulator starts with, and Account is Azure's.
const (
	Bucket  = "bucket"
	Account = "account"
)

// Secret is the content of a Secret that opens a store.
type Secret map[protocol.SecretKey]string

func freeAddress(t testing.TB) (host, port string) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	host, port, err = net.SplitHostPort(listener.Addr().String())
	require.NoError(t, err)
	return host, port
}

// start runs a server until the test ends, and returns once it listens.
func start(t testing.TB, server *exec.Cmd, address string) {
	t.Helper()
	var log bytes.Buffer
	server.Stdout, server.Stderr, server.SysProcAttr = &log, &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, server.Start(), "run make setup-stores")
	ended := make(chan struct{})
	go func() {
		_ = server.Wait() // The test's context kills it.
		close(ended)
	}()
	t.Cleanup(func() { <-ended })
	for {
		if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address); err == nil {
			require.NoError(t, conn.Close())
			return
		}
		select {
		case <-ended:
			require.FailNow(t, "the server has ended", "%s\n%s", server, &log)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func forward(address string) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.Transport, proxy.ErrorLog = &http.Transport{DisableCompression: true}, slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	return proxy
}

// GCS starts fake-gcs-server, whose handler the caller must serve at public. That
// emulator lets anyone in, so the handler checks that each request has a token signed with the Secret's key.
// At admin, it has no such check.
func GCS(t testing.TB, public string) (_ http.Handler, _ Secret, admin string) {
	t.Helper()
	host, port := freeAddress(t)
	address := net.JoinHostPort(host, port)
	start(t, exec.CommandContext(t.Context(), "fake-gcs-server", "-scheme=http", "-backend=memory", "-log-level=error", "-host="+host, "-port="+port, "-external-url="+public), address)
	create, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address+"/storage/v1/b", strings.NewReader(`{"name": "`+Bucket+`"}`))
	require.NoError(t, err)
	created, err := http.DefaultClient.Do(create)
	require.NoError(t, err)
	require.NoError(t, created.Body.Close())

	key, secret := googleKey(t)
	next := forward(address)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		dot := max(0, strings.LastIndex(token, "."))
		signature, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(token[dot:], ".")) // A bad one fails below.
		if sum := sha256.Sum256([]byte(token[:dot])); rsa.VerifyPKCS1v15(key, crypto.SHA256, sum[:], signature) != nil {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}), secret, "http://" + address
}

// googleKey makes the key of a service account.
func googleKey(t testing.TB) (*rsa.PublicKey, Secret) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	file, err := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "tasks@example.invalid", "token_uri": "http://127.0.0.1:1/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	require.NoError(t, err)
	return &key.PublicKey, Secret{protocol.GoogleCredentials: string(file)}
}

// Azure starts Azurite, whose handler serves the account below /Account, and returns an administrator's client too.
func Azure(t testing.TB) (http.Handler, Secret, *azblob.Client) {
	t.Helper()
	host, port := freeAddress(t)
	address, key := net.JoinHostPort(host, port), base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	server := exec.CommandContext(t.Context(), "azurite-blob", "--blobHost", host, "--blobPort", port, "--inMemoryPersistence", "--silent", "--skipApiVersionCheck", "--disableTelemetry")
	server.Env = append(server.Environ(), "AZURITE_ACCOUNTS="+Account+":"+key)
	start(t, server, address)
	shared, err := azblob.NewSharedKeyCredential(Account, key)
	require.NoError(t, err)
	admin, err := azblob.NewClientWithSharedKeyCredential("http://"+address+"/"+Account, shared, nil)
	require.NoError(t, err)
	_, err = admin.CreateContainer(t.Context(), Bucket, nil)
	require.NoError(t, err)
	return forward(address), Secret{protocol.AzureKey: key + "\n"}, admin
}

//go:embed ftp.py
var ftpScript string

// FTP starts pyftpdlib on a folder, and returns its address. Anyone may list the folder, and only FTPSecret's user may read its files.
func FTP(t testing.TB, dir string) (address string) {
	t.Helper()
	host, port := freeAddress(t)
	address = net.JoinHostPort(host, port)
	start(t, exec.CommandContext(t.Context(), "ftp-python", "-c", ftpScript, host, port, dir, FTPSecret[protocol.FTPUser], FTPSecret[protocol.FTPPassword]), address)
	return address
}

// FTPSecret opens all of an FTP server's folder.
var FTPSecret = Secret{protocol.FTPUser: "reader", protocol.FTPPassword: "hush"}
