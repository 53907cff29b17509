package supervisor

import (
	"io"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

func TestATakenPortIsSwappedForAFreeOneAndBothSidesAgree(t *testing.T) {
	taken := listen(t).Addr().(*net.TCPAddr).Port

	ports, files, err := OpenSockets(t.Context(), filepath.Join(t.TempDir(), "s"), layout.Ports{Temporal: taken})
	require.NoError(t, err)
	sockets, err := SocketsFrom(files)
	require.NoError(t, err)
	for _, listener := range append(sockets.Published, sockets.Control) {
		defer listener.Close()
	}

	assert.NotContains(t, []int{0, taken}, ports.Temporal)
	assert.Equal(t, ports, sockets.Ports())
}

func TestTheRelayCarriesAReplyThatFollowsAHalfClose(t *testing.T) {
	front, back := listen(t), listen(t)
	go relay(t.Context(), front, back.Addr().String())

	client, err := net.Dial("tcp", front.Addr().String())
	require.NoError(t, err)
	defer client.Close()
	_, err = io.WriteString(client, "ping")
	require.NoError(t, err)
	require.NoError(t, client.(*net.TCPConn).CloseWrite())

	server, err := back.Accept()
	require.NoError(t, err)
	request, err := io.ReadAll(server)
	require.NoError(t, err)
	_, err = server.Write(append(request, " pong"...))
	require.NoError(t, err)
	require.NoError(t, server.Close())

	reply, err := io.ReadAll(client)
	require.NoError(t, err)
	assert.Equal(t, "ping pong", string(reply))
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", layout.Loopback(0))
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}
