package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"time"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

var errOutOfBounds = errors.New("is out of bounds for tasks")

var (
	// A cloud hands the node's credentials to whoever asks at its metadata address.
	linkLocalRanges = []netip.Prefix{
		netip.MustParsePrefix("169.254.0.0/16"),
		netip.MustParsePrefix("fe80::/10"),
		// The metadata services of AWS and Google Cloud.
		netip.MustParsePrefix("fd00:ec2::/32"),
		netip.MustParsePrefix("fd20:ce::254/128"),
	}
	// Clusters also take their addresses from these, which netip does not count as private.
	unroutedRanges = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("240.0.0.0/4"),
	}
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
)

// guard decides which addresses a task's URLs may reach. The zero guard is that of a task from version 1.
type guard protocol.HTTP

func (g guard) check(target netip.AddrPort) error {
	address := target.Addr().Unmap().WithZone("")
	if nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	target = netip.AddrPortFrom(address, target.Port())
	among := func(ranges []netip.Prefix) bool {
		return slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
	}
	refuse := func(reason string) error { return fmt.Errorf("%s %w: %s", target, errOutOfBounds, reason) }
	switch private := !address.IsGlobalUnicast() || address.IsPrivate() || among(unroutedRanges); {
	case g.Denied.Contains(target):
		return refuse("the setting service.deniedNetworks holds it")
	case among(linkLocalRanges):
		if !g.AllowLinkLocal {
			return refuse("it is a link-local or cloud metadata address; set HTTPStorage.AllowLinkLocal to permit it")
		}
	case private && g.DenyPrivate && !g.Allowed.Contains(target):
		return refuse("it is a private address; add it to the setting service.allowedNetworks to permit it")
	}
	return nil
}

// control runs just before each connect, so neither DNS nor a redirect can get round it.
func (g guard) control(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return g.check(target)
}

// checkHost serves for a URL that a proxy will dial in our place. A name that only the proxy can resolve is left to the proxy.
func (g guard) checkHost(ctx context.Context, target *url.URL) error {
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", cmp.Or(target.Port(), target.Scheme))
	if err != nil {
		return err
	}
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", target.Hostname())
	for _, address := range addresses {
		if err := g.check(netip.AddrPortFrom(address, uint16(port))); err != nil {
			return err
		}
	}
	return nil
}

// guardedTransport applies a guard to each request. The proxy is the operator's, and may be at any address.
type guardedTransport struct {
	guard           guard
	proxy           func(*http.Request) (*url.URL, error)
	direct, proxied http.RoundTripper
}

func newGuardedTransport(g guard, proxy func(*http.Request) (*url.URL, error), silence time.Duration) guardedTransport {
	return guardedTransport{guard: g, proxy: proxy, direct: newTransport(nil, g.control, silence), proxied: newTransport(proxy, nil, silence)}
}

func (t guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	proxy, err := t.proxy(request)
	if err == nil && proxy == nil {
		return t.direct.RoundTrip(request)
	}
	if err := cmp.Or(err, t.guard.checkHost(request.Context(), request.URL)); err != nil {
		return nil, err
	}
	return t.proxied.RoundTrip(request)
}
