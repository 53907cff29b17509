package replay

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
)

// histories returns each recorded history by its name.
func histories(t *testing.T) map[string]*historypb.History {
	t.Helper()
	names, err := filepath.Glob("testdata/*.json.gz")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	found := map[string]*historypb.History{}
	for _, name := range names {
		zipped, err := os.ReadFile(name)
		require.NoError(t, err)
		unzipped, err := gzip.NewReader(bytes.NewReader(zipped))
		require.NoError(t, err, name)
		found[strings.TrimSuffix(filepath.Base(name), ".json.gz")], err = client.HistoryFromJSON(unzipped, client.HistoryJSONOptions{})
		require.NoError(t, err, name)
	}
	return found
}

func TestEveryRecordedHistoryReplays(t *testing.T) {
	for name, history := range histories(t) {
		t.Run(name, func(t *testing.T) { assert.NoError(t, Check(history)) })
	}
}
