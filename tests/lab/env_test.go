package lab

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/tests/lab/internal/envfile"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

func TestTheEnvironmentIsFoundFromAFolderBelowTheCheckout(t *testing.T) {
	want := &Env{}
	for name, field := range want.fields() {
		*field = "the value of " + name
	}
	checkout, link := newCheckout(t)
	require.NoError(t, os.WriteFile(link, []byte(envfile.Format(want.Vars())), 0o644))

	got, err := load(filepath.Join(checkout, "tests", "e2e"))

	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestALinkToARemovedLabMeansThatItIsDown(t *testing.T) {
	checkout, link := newCheckout(t)
	require.NoError(t, os.Symlink(filepath.Join(checkout, "gone"), link))
	t.Chdir(checkout)

	_, err := Attach()

	assert.ErrorIs(t, err, ErrDown)
}

func TestAnIncompleteEnvironmentSaysHowToMendIt(t *testing.T) {
	checkout, link := newCheckout(t)
	require.NoError(t, os.WriteFile(link, []byte("export NAMESPACE='stowage'\n"), 0o644))

	_, err := load(checkout)

	assert.ErrorContains(t, err, "restart the lab")
}

func TestDiallingANameIsRefused(t *testing.T) {
	_, err := new(Env).DialContext(t.Context(), "tcp", "localhost:80")

	assert.ErrorContains(t, err, "must be an IP address and a port")
}

func newCheckout(t *testing.T) (checkout, link string) {
	t.Helper()
	checkout = t.TempDir()
	link = filepath.Join(checkout, layout.EnvLink)
	require.NoError(t, os.Mkdir(filepath.Dir(link), 0o755))
	return checkout, link
}
