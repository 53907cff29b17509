package host_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/stowage-dev/stowage/internal/volume/podhost"
)

// secretVariable names a Secret's file, and makes this program run reportFromHost.
const secretVariable = "SECRET_FILE"

// The lab has no cluster DNS and no Secrets for Temporal, so its own Pods cannot show this.
// It is not parallel: its mount namespace would keep other tests' datasets busy.
func TestAPodThatEntersItsHostKeepsItsCredentialsAndNameServers(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)

	report := sh(t, `unshare --mount sh -ec 'mount -t tmpfs pod "$0"; cd "$0"
		account=var/run/secrets/kubernetes.io/serviceaccount
		mkdir -p proc tmp etc/stowage $account; mount -t proc proc proc; touch program; mount --bind "$1" program
		mount -t tmpfs secret etc/stowage; printf key >etc/stowage/key; printf token >$account/token; touch $account/ca.crt
		printf "nameserver 127.0.0.9\noptions no-reload\n" >etc/resolv.conf
		export KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=6443 %s=/etc/stowage/key
		exec chroot . /program 2>&1' %s %s | tail -n 1`, secretVariable, t.TempDir(), self)

	assert.Equal(t, "key https://127.0.0.1:6443 token 127.0.0.9:53 "+sh(t, "readlink /proc/1/ns/mnt"), report)
}

// reportFromHost prints what a process can reach once it has left its Pod.
func reportFromHost() error {
	if err := podhost.Enter(); err != nil {
		return err
	}
	cluster, err := clientcmd.BuildConfigFromFlags("", os.Getenv(clientcmd.RecommendedConfigPathEnvVar))
	if err != nil {
		return err
	}
	// Left to itself, Go would look for another resolv.conf after five seconds.
	time.Sleep(6 * time.Second)
	var nameServer atomic.Value
	resolver := net.Resolver{PreferGo: true, Dial: func(_ context.Context, _, address string) (net.Conn, error) {
		nameServer.Store(address)
		return nil, errors.ErrUnsupported
	}}
	_, _ = resolver.LookupHost(context.Background(), "temporal.invalid") // Only whom it asks matters.

	secret, secretErr := os.ReadFile(os.Getenv(secretVariable))
	token, tokenErr := os.ReadFile(cluster.BearerTokenFile)
	mounts, mountsErr := command("readlink", "/proc/self/ns/mnt")
	fmt.Println(string(secret), cluster.Host, string(token), nameServer.Load(), mounts)
	return errors.Join(secretErr, tokenErr, mountsErr)
}
