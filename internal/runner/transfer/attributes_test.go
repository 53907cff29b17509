package transfer

import (
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

func attributesAt(t *testing.T, c *Client, url string) (found Attributes) {
	t.Helper()
	for item, err := range c.List(t.Context(), url, tes.File) {
		require.NoError(t, err)
		found, err = item.Fetch(t.Context(), fileOf(t, ""))
		require.NoError(t, err)
	}
	return found
}

func TestAFilesTimeAndExecutableBitComeBack(t *testing.T) {
	b, store := newBucket(t), t.TempDir()
	c := newClient(t, protocol.Transfers{AllowedDirs: []string{store}, Endpoints: []protocol.Endpoint{b.endpoint()}})
	modified := time.Unix(1_500_000_000, 1_234_567)
	for _, url := range []string{store + "/file", b.url("key")} {
		for size, mode := range map[int]os.FileMode{1: 0o700, 2: 0o600, largeBytes: 0o700} {
			src := fileOf(t, noise(1, size))
			require.NoError(t, src.Chmod(mode))
			require.NoError(t, os.Chtimes(src.Name(), modified, modified))

			require.NoError(t, c.Put(t.Context(), url, src))

			got := attributesAt(t, c, url)
			assert.Equal(t, mode == 0o700, got.Executable, url)
			assert.WithinDuration(t, modified, got.ModTime, 0, url)
		}
	}
}

func TestOtherWritersAttributesAreUnderstood(t *testing.T) {
	const date = "Wed, 01 Jan 2020 00:00:00 GMT"
	address, _ := serve(t, content("body", "Last-Modified", date))
	assert.Equal(t, date, attributesAt(t, newClient(t, protocol.Transfers{}), address).ModTime.Format(http.TimeFormat))
	assert.Equal(t, date, s3Attributes(http.Header{"Last-Modified": {date}, mtimeHeader: {"junk"}}).ModTime.Format(http.TimeFormat))
	assert.Equal(t, time.Unix(1_500_000_000, 0), s3Attributes(http.Header{mtimeHeader: {"1500000000"}}).ModTime)
	assert.Zero(t, s3Attributes(http.Header{}))
	for mode, want := range map[string]bool{"100755": true, "100664": false, "0100644": false, "755": true, "33261": true, "33188": false, "33204": false} {
		assert.Equal(t, want, s3Attributes(http.Header{modeHeader: {mode}}).Executable, mode)
	}
}
