package codec

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"

	"github.com/stowage-dev/stowage/internal/payloadkeys"
)

func folder(t *testing.T, files map[string]string) Keys {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return Keys(dir)
}

var first, second = strings.Repeat("a", payloadkeys.KeyBytes), strings.Repeat("b", payloadkeys.KeyBytes)

func TestAPayloadOpensOnlyWithItsOwnKeyHoweverThatWasSaved(t *testing.T) {
	plain := []*common.Payload{{Data: []byte("secret")}}
	sealed, err := folder(t, map[string]string{"current": "one", "one": first}).Encode(plain)
	require.NoError(t, err)
	assert.NotContains(t, string(sealed[0].GetData()), "secret")

	opened, err := folder(t, map[string]string{"current": "two\n", "one": first + "\r\n", "two": second}).Decode(append(sealed, plain...))
	require.NoError(t, err)
	assert.Equal(t, "secret secret", string(opened[0].GetData())+" "+string(opened[1].GetData()))

	_, err = folder(t, map[string]string{"one": second}).Decode(sealed)
	assert.ErrorContains(t, err, "is not the one that encrypted")
}

func TestAFolderThatCannotEncryptSaysWhy(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"name of the current payload key": {"one": first},
		`read the payload key "two"`:      {"current": "two", "one": first},
		"at least 32 random bytes":        {"current": "one", "one": "password"},
		"is not the name of a payload":    {"current": "../one"},
	} {
		assert.ErrorContains(t, folder(t, files).Check(), want)
	}
}
