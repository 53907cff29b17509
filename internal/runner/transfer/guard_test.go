package transfer

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

func networks(t *testing.T, texts ...string) (all protocol.Networks) {
	t.Helper()
	for _, text := range texts {
		network, err := protocol.ParseNetwork(text)
		require.NoError(t, err)
		all = append(all, network)
	}
	return all
}

// control only parses its argument, so nothing here opens a socket.
func TestTheGuardKnowsEveryFormOfAnAddress(t *testing.T) {
	g := guard{DenyPrivate: true, Allowed: networks(t, "10.1.0.0/16", "[fd01::1]:443", "169.254.0.0/16"), Denied: networks(t, "10.1.0.1:7233", "203.0.113.0/24")}
	for remedy, addresses := range map[string]string{
		"AllowLinkLocal": "169.254.169.254:80 169.254.0.1:443 [::ffff:169.254.169.254]:80 [fe80::1%eth0]:80 [fd00:ec2::254]:80 [64:ff9b::a9fe:a9fe]:80",
		"allowedNetworks": "127.0.0.1:80 [::1]:80 0.0.0.0:80 [::]:80 10.0.0.1:80 172.31.0.1:80 192.168.0.1:80 100.64.0.1:80 240.0.0.1:80 [fd00::1]:80 " +
			"[fd01::1]:80 [::ffff:10.0.0.1]:80 [64:ff9b::a00:1]:80",
		"deniedNetworks": "10.1.0.1:7233 [::ffff:10.1.0.1]:7233 203.0.113.9:443",
	} {
		for address := range strings.FieldsSeq(addresses) {
			assert.ErrorContains(t, g.control("tcp", address, nil), remedy, address)
		}
	}
	for address := range strings.FieldsSeq("10.1.0.1:80 [fd01::1]:443 192.0.2.1:80 169.255.0.1:80 [2001:db8::1]:443 [64:ff9b::c000:201]:80") {
		assert.NoError(t, g.control("tcp", address, nil), address)
	}
	assert.NoError(t, guard{DenyPrivate: true, AllowLinkLocal: true}.control("tcp", "169.254.169.254:80", nil))
}

func TestTheGuardAppliesAfterDNSOnRedirectsAndBehindAProxy(t *testing.T) {
	address, requests := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.IsAbs() { // It is absolute when this server is the proxy.
			redirect("http://"+strings.Replace(r.Host, "127.0.0.1", "127.0.0.2", 1))(w, r)
		}
	})
	fetch := func(target string, proxy *url.URL, allowed ...string) error {
		c := newClient(t, protocol.Transfers{})
		c.web.client.Transport = newGuardedTransport(guard{DenyPrivate: true, Allowed: networks(t, allowed...)}, http.ProxyURL(proxy), time.Minute)
		_, err := get(t, c, target, tes.File)
		return err
	}
	byName := strings.Replace(address, "127.0.0.1", "localhost", 1)
	proxy, err := url.Parse(address)
	require.NoError(t, err)

	assert.ErrorIs(t, fetch(byName, nil), errOutOfBounds)
	assert.ErrorIs(t, fetch(byName, proxy), errOutOfBounds)
	assert.Zero(t, requests.Load())

	assert.ErrorIs(t, fetch(address, nil, "127.0.0.1"), errOutOfBounds)
	assert.EqualValues(t, 1, requests.Load())

	assert.NoError(t, fetch("http://127.0.0.3/file", proxy, "127.0.0.3:80"), "the proxy's own address need not be allowed")
}
