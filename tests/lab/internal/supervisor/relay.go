package supervisor

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"
)

// relay joins each connection that listener accepts to a new one to target,
// until listener is closed. The two may have the same address, since the
// listener is in the host's network and the target is in the lab's.
func relay(ctx context.Context, listener net.Listener, target string) {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Descriptors have run out, and will return as connections end.
			slog.WarnContext(ctx, "cannot accept a connection", "target", target, "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go join(ctx, client.(*net.TCPConn), target)
	}
}

func join(ctx context.Context, client *net.TCPConn, target string) {
	defer client.Close()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		slog.WarnContext(ctx, "cannot relay a connection", "target", target, "error", err)
		return
	}
	server := conn.(*net.TCPConn)
	defer server.Close()

	var both sync.WaitGroup
	both.Go(func() { pipe(server, client) })
	both.Go(func() { pipe(client, server) })
	both.Wait()
}

// pipe copies one direction. A clean end is passed on as a half-close, so the
// reply can still come back; a broken one ends the other direction too.
func pipe(to, from *net.TCPConn) {
	if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
		to.Close()
		from.Close()
	}
}
