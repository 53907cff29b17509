package transfer

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// testPartBytes is the smallest part that S3 takes.
const testPartBytes = 5 << 20

// newClient returns a client that retries without waiting and has small parts.
func newClient(t *testing.T, settings protocol.Transfers) *Client {
	t.Helper()
	return newClientWith(t, settings, nil)
}

func newClientWith(t *testing.T, settings protocol.Transfers, stores map[tes.Scheme]Connect) *Client {
	t.Helper()
	c := New(settings, Options{Task: "task", Stores: stores})
	t.Cleanup(c.Close)
	c.hosts.firstPause, c.hosts.maxPause = time.Millisecond, 10*time.Millisecond
	for _, e := range c.endpoints {
		e.partBytes = testPartBytes
	}
	return c
}

// get returns all that a URL holds. A directory's content is "/".
func get(t *testing.T, c *Client, url string, hint tes.FileType) (map[string]string, error) {
	t.Helper()
	found := map[string]string{}
	for item, err := range c.List(t.Context(), url, hint) {
		if err != nil {
			return nil, err
		}
		if item.Dir {
			found[item.Rel] = "/"
			continue
		}
		dst := fileOf(t, "")
		if _, err := c.Fetch(t.Context(), item, dst); err != nil {
			return nil, err
		}
		found[item.Rel] = read(t, dst.Name())
	}
	return found, nil
}

// requireHolds compares without printing, as content may be large.
func requireHolds(t *testing.T, c *Client, url, want string) {
	t.Helper()
	found, err := get(t, c, url, tes.File)
	require.NoError(t, err)
	if got, ok := found["."]; !ok || got != want {
		require.Failf(t, "wrong content", "%s holds %.40q (%d bytes), not %.40q (%d bytes)", url, got, len(got), want, len(want))
	}
}

func put(t *testing.T, c *Client, url, content string) error {
	t.Helper()
	return c.Put(t.Context(), url, fileOf(t, content))
}

func fileOf(t *testing.T, content string) *os.File {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(content)
}

func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}
