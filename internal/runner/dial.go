package runner

import (
	"context"
	"net"
	"time"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const (
	dialTimeout = 2 * time.Second
	// policyDelay is for the network plugins that learn of a Pod only after it has started.
	policyDelay = 3 * time.Second
)

// Dial lists, in its report's notes, the addresses to which this Pod can connect.
func Dial(ctx context.Context, addresses []string) (report protocol.Report) {
	connects := func(address string) bool {
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
		return err == nil && conn.Close() == nil
	}
	settled := time.Now().Add(policyDelay)
	for _, address := range addresses {
		if connects(address) {
			if time.Sleep(time.Until(settled)); connects(address) {
				report.Notes = append(report.Notes, address)
			}
		}
	}
	return report
}
