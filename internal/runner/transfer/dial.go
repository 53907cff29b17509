package transfer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"syscall"
	"time"
)

var errLinkLocal = errors.New("is a link-local or cloud metadata address; set HTTPStorage.AllowLinkLocal to permit it")

var linkLocalRanges = []netip.Prefix{
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("fe80::/10"),
	// The first range again, as a NAT64 gateway presents it.
	netip.MustParsePrefix("64:ff9b::169.254.0.0/112"),
	// The metadata services of AWS and Google Cloud.
	netip.MustParsePrefix("fd00:ec2::/32"),
	netip.MustParsePrefix("fd20:ce::254/128"),
}

// guard is the set of addresses that a task's URLs may not reach. A cloud
// hands the node's credentials to whoever asks at its metadata address.
type guard []netip.Prefix

func (g guard) check(address netip.Addr) error {
	address = address.Unmap().WithZone("")
	if slices.ContainsFunc(g, func(refused netip.Prefix) bool { return refused.Contains(address) }) {
		return fmt.Errorf("%s %w", address, errLinkLocal)
	}
	return nil
}

// control runs just before each connect, so neither DNS nor a redirect can
// get round it.
func (g guard) control(_, address string, _ syscall.RawConn) error {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return g.check(parsed.Addr())
}

// proxy checks a host that a proxy will dial in our place. A name that only
// the proxy can resolve is left to the proxy.
func (g guard) proxy(choose func(*http.Request) (*url.URL, error)) func(*http.Request) (*url.URL, error) {
	return func(request *http.Request) (*url.URL, error) {
		proxy, err := choose(request)
		if err != nil || proxy == nil || len(g) == 0 {
			return proxy, err
		}
		addresses, _ := net.DefaultResolver.LookupNetIP(request.Context(), "ip", request.URL.Hostname())
		for _, address := range addresses {
			if err := g.check(address); err != nil {
				return nil, err
			}
		}
		return proxy, nil
	}
}

// newTransport speaks HTTP/1.1 only, so that parallel requests get a
// connection each, and hands over bodies exactly as they were sent.
func newTransport(g guard, silence time.Duration) watchedTransport {
	dialer := net.Dialer{Timeout: min(silence, 30*time.Second), Control: g.control}
	return watchedTransport{&http.Transport{
		Proxy: g.proxy(http.ProxyFromEnvironment),
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return idleTimeoutConn{Conn: conn, silence: silence}, nil
		},
		OnProxyConnectResponse: func(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
			if response.StatusCode != http.StatusOK {
				return fmt.Errorf("connect through the proxy: %w", newStatusError(response))
			}
			return nil
		},
		DisableCompression:  true,
		MaxIdleConnsPerHost: 128,
		IdleConnTimeout:     silence / 2,
	}}
}

// idleTimeoutConn fails once no byte has moved in either direction for a while.
type idleTimeoutConn struct {
	net.Conn
	silence time.Duration
}

func (c idleTimeoutConn) Read(data []byte) (int, error)  { return c.move(c.Conn.Read, data) }
func (c idleTimeoutConn) Write(data []byte) (int, error) { return c.move(c.Conn.Write, data) }

func (c idleTimeoutConn) move(call func([]byte) (int, error), data []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.silence)); err != nil {
		return 0, err
	}
	n, err := call(data)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the server was silent for %s: %w", c.silence, err)
	}
	return n, err
}
