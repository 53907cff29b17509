package transfer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"time"
)

func newDialer(control func(string, string, syscall.RawConn) error, silence time.Duration) net.Dialer {
	return net.Dialer{Timeout: min(silence, 30*time.Second), Control: control}
}

// newTransport speaks HTTP/1.1 only, so that parallel requests get a
// connection each, and hands over bodies exactly as they were sent.
func newTransport(proxy func(*http.Request) (*url.URL, error), control func(string, string, syscall.RawConn) error, silence time.Duration) watchedTransport {
	dialer := newDialer(control, silence)
	return watchedTransport{&http.Transport{
		Proxy: proxy,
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
