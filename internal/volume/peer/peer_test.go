package peer

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// echo sends the name of the snapshot that is asked for.
type echo struct{ target ed25519.PublicKey }

func (e echo) TargetKey() ed25519.PublicKey { return e.target }

func (echo) Manifest(context.Context) (zfs.Manifest, error) { return zfs.Manifest{Pass: 3}, nil }

func (echo) Send(_ context.Context, request zfs.StreamRequest, use func(io.Reader) error) error {
	switch request.Snapshot {
	case "deleted":
		return zfs.ErrNotFound
	case "cut short":
		return errors.Join(use(strings.NewReader(strings.Repeat("x", 1<<20))), errors.New("the disk has failed"))
	}
	return use(strings.NewReader(request.Snapshot))
}

var offered = v1alpha1.Ref{Namespace: "n", Name: "m", UID: "offered"}

func identity(t *testing.T) Identity {
	t.Helper()
	i, err := NewIdentity()
	require.NoError(t, err)
	return i
}

func serve(t *testing.T, target Identity) (_ *Server, address string) {
	t.Helper()
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	server := &Server{
		Identity: identity(t), Logger: slog.New(slog.DiscardHandler),
		Open: func(context.Context, v1alpha1.Ref) (Source, error) { return echo{target.PublicKey}, nil },
	}
	server.Offer(offered)
	t.Cleanup(func() { server.Withdraw(offered) })
	require.NoError(t, server.Listen(free.Addr().String()))
	return server, free.Addr().String()
}

func TestOnlyAMovesTwoOwnersCanTalkAndOnlyWhileItIsOnOffer(t *testing.T) {
	target, stranger := identity(t), identity(t)
	server, address := serve(t, target)
	ask := func(c *Client) error {
		defer c.Close()
		_, err := c.Manifest(t.Context())
		return err
	}

	require.NoError(t, ask(target.Dial(address, server.Identity.PublicKey, offered.UID)))
	assert.ErrorContains(t, ask(stranger.Dial(address, server.Identity.PublicKey, offered.UID)), "does not offer that volume")
	assert.ErrorContains(t, ask(target.Dial(address, server.Identity.PublicKey, "another")), "does not offer that volume")
	assert.ErrorContains(t, ask(target.Dial(address, stranger.PublicKey, offered.UID)), "does not have the key")
	assert.ErrorContains(t, ask(target.Dial(address, nil, offered.UID)), "does not have the key")

	server.Withdraw(offered)
	require.NoError(t, server.Listen(address))
	assert.ErrorContains(t, ask(target.Dial(address, server.Identity.PublicKey, offered.UID)), "connection refused")
}

func TestAStreamEndsWellOnlyIfItWasWhole(t *testing.T) {
	target := identity(t)
	server, address := serve(t, target)
	client := target.Dial(address, server.Identity.PublicKey, offered.UID)
	defer client.Close()
	read := func(snapshot string) (string, error) {
		stream, err := client.Fetch(t.Context(), zfs.StreamRequest{Snapshot: snapshot})
		if err != nil {
			return "", err
		}
		defer stream.Close()
		all, err := io.ReadAll(stream)
		return string(all), err
	}

	got, err := read("a&from=b c")
	require.NoError(t, err)
	assert.Equal(t, "a&from=b c", got)
	_, err = read("deleted")
	assert.ErrorIs(t, err, zfs.ErrNotFound)
	_, err = read("cut short")
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
