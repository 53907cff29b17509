package storagehost

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/stowage-dev/stowage/tests/lab/internal/sandbox"
	"github.com/stowage-dev/stowage/tests/lab/storagehost/guest"
)

var errNoAnswer = errors.New("the machine did not answer")

// ask sends a request to the guest, and returns when its work is done.
func (h *Host) ask(ctx context.Context, path string, body guest.Request, stdout, stderr io.Writer) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+h.machine.Control()+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	transport := http.Transport{DialContext: h.dial, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	defer response.Body.Close()

	for frames := json.NewDecoder(response.Body); ; {
		var frame guest.Frame
		if err := frames.Decode(&frame); err != nil {
			return fmt.Errorf("%w: %w", errNoAnswer, err)
		}
		if _, err := stdout.Write(frame.Stdout); err != nil {
			return err
		}
		if _, err := stderr.Write(frame.Stderr); err != nil {
			return err
		}
		if frame.Error != "" {
			return errors.New(frame.Error)
		}
		if frame.Done {
			return nil
		}
	}
}

func (h *Host) dial(ctx context.Context, network, address string) (net.Conn, error) {
	// A fresh attempt finds a booting machine sooner than TCP's own backoff would.
	dialer := net.Dialer{Timeout: 5 * time.Second}
	return sandbox.InNetwork(h.lab, func() (net.Conn, error) { return dialer.DialContext(ctx, network, address) })
}
