package process

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"
)

// probeTimeout keeps one hung attempt from using up the whole wait.
const probeTimeout = 10 * time.Second

// Probe returns nil when something is ready, and otherwise why it is not.
type Probe func(context.Context) error

// Wait repeats the probe until it passes. If ctx ends first, it returns the
// probe's last complaint, which says more than the context's error.
func (p Probe) Wait(ctx context.Context) error {
	var complaint error
	for {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		err := p(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if complaint == nil || ctx.Err() == nil {
			complaint = err
		}
		select {
		case <-ctx.Done():
			return complaint
		case <-time.After(probeInterval):
		}
	}
}

// HTTP is a probe that passes when url answers 200.
func HTTP(url string) Probe {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answered %s", url, response.Status)
		}
		return nil
	}
}

// TCP is a probe that passes when address accepts a connection.
func TCP(address string) Probe {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
