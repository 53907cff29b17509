package host_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// mover copies a filesystem of the shared pool to a pool of its own.
type mover struct {
	zfs.Copy
	t      *testing.T
	volume zfs.Dataset
	target *testPool
	// cutAfter, unless it is zero, ends each stream after so many bytes.
	cutAfter int64
	asked    []zfs.StreamRequest
}

var errCut = errors.New("the network has failed")

func newMover(t *testing.T) *mover {
	t.Helper()
	target, err := createPool(unique("target"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, target.destroy()) })
	spec := specOf(zfs.Filesystem, 16*mib)
	spec.Key = zfs.NewKey()
	return &mover{t: t, target: target, volume: create(t, spec), Copy: zfs.Copy{Spec: spec, Move: zfs.Move{Volume: spec.Ref(), Ownership: zfs.Ownership{UID: "first"}}}}
}

func (m *mover) fetch(ctx context.Context, request zfs.StreamRequest) (io.ReadCloser, error) {
	m.asked = append(m.asked, request)
	var all []byte
	err := shared.SendSnapshot(ctx, m.Move, request, func(stream io.Reader) (err error) {
		all, err = io.ReadAll(stream)
		return err
	})
	var stream io.Reader = strings.NewReader(string(all))
	if m.cutAfter > 0 {
		stream = io.MultiReader(io.LimitReader(stream, m.cutAfter), iotest.ErrReader(errCut))
	}
	return io.NopCloser(stream), err
}

func (m *mover) pass(pass, copied zfs.Pass) error {
	m.t.Helper()
	require.NoError(m.t, shared.BeginPass(m.t.Context(), m.Move, pass, copied))
	manifest, err := shared.Manifest(m.t.Context(), m.Move)
	require.NoError(m.t, err)
	m.asked = nil
	return m.target.UpdateCopy(m.t.Context(), m.Copy, manifest, m.fetch, func(int64) {})
}

func (m *mover) scribble() string {
	return sh(m.t, "cd %s; head -c 2097152 /dev/urandom >data; sync data; md5sum <data", m.volume.Mountpoint)
}

func TestACopyFollowsItsSourceThroughInterruptionsAndDeletedSnapshots(t *testing.T) {
	t.Parallel()
	m, ctx := newMover(t), t.Context()
	m.scribble()
	deleted := snapshot(t, m.volume)
	m.cutAfter = mib
	require.ErrorIs(t, m.pass(1, 0), errCut)

	// The stream that it had begun can have no rest.
	require.NoError(t, shared.DestroySnapshot(ctx, ref(t, deleted)))
	require.ErrorIs(t, m.pass(1, 0), errCut)
	m.cutAfter = 0
	require.NoError(t, m.pass(1, 0))
	require.Len(t, m.asked, 1)
	token := m.asked[0].ResumeToken
	require.NotEmpty(t, token)
	other := zfs.Move{Volume: ref(t, create(t, specOf(zfs.Filesystem, mib)))}
	assert.ErrorContains(t, shared.SendSnapshot(ctx, other, zfs.StreamRequest{ResumeToken: token}, nil), "the resume token is not for")

	kept := snapshot(t, m.volume)
	sh(t, "zfs snapshot %s@theirs", m.volume.Path)
	require.NoError(t, m.pass(2, 1))
	listed, err := m.target.List(ctx)
	require.NoError(t, err)
	require.Len(t, listed, 1, "nothing can adopt the snapshots of an unfinished copy")
	assert.Equal(t, "first", listed[0].TemporaryFor())

	// A later move takes the copy over, and goes on from the newest snapshot that both sides still have.
	earlier := m.Move
	m.Ownership.UID = "second"
	sum := m.scribble()
	m.cutAfter = mib
	require.ErrorIs(t, m.pass(zfs.LastPass, 0), errCut)
	assert.Equal(t, "theirs", m.asked[0].From)
	require.NoError(t, m.target.DiscardCopy(ctx, earlier))
	m.cutAfter = 0
	require.NoError(t, m.pass(zfs.LastPass, 0))
	assert.Len(t, m.asked, 1)

	_, err = m.target.FinishCopy(ctx, m.Copy)
	require.NoError(t, err)
	require.NoError(t, m.target.DiscardCopy(ctx, m.Move), "it spares a finished copy")
	moved, err := m.target.Activate(ctx, m.Volume, m.Spec.Key)
	require.NoError(t, err)
	assert.Equal(t, sum, sh(t, "md5sum <%s/data", moved.Mountpoint))
	_, err = m.target.Get(ctx, ref(t, kept))
	require.NoError(t, err)
	assert.Equal(t, ref(t, kept).Snapshot+"\ntheirs", sh(t, "zfs list -H -t snapshot -s createtxg -o name %s | cut -d@ -f2", moved.Path))

	ours := func(d zfs.Dataset) bool { return d.Ownership.UID == kept.Ownership.UID }
	require.ErrorContains(t, shared.RetireSource(ctx, earlier, ours), "has not been copied")
	require.NoError(t, shared.RetireSource(ctx, m.Move, ours))
	assert.Equal(t, m.volume.Path+"@theirs", sh(t, "zfs list -H -t snapshot -o name %s", m.volume.Path), "what Stowage did not make stays")
	sh(t, "zfs destroy %s@theirs", m.volume.Path)
	require.NoError(t, shared.RetireSource(ctx, m.Move, ours))
	assert.Empty(t, remaining(t, m.volume))
}
