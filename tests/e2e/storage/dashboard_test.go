package storage

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDashboardShowsWhatTheStorageHostHolds(t *testing.T) {
	n := together(t)
	n.made("volume", "create", "shown", "--size", "8Mi", "--owner", alpha, "--no-claim")
	n.stowage("snapshot", "create", "shown", "of-shown")

	response, err := http.Get(n.Lab.StowageURL + "/ui/storage")
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)

	// Each pattern is the cells of one row.
	const cell = `</td>\s*<td[^>]*>`
	available := `</strong><small>` + n.Namespace + `</small>` + cell + `<span class="state good">Available</span>` + cell
	assert.Regexp(t, `>shown`+available+`nfs`+cell+alpha+cell+`8.0 MiB`, string(page))
	assert.Regexp(t, `>of-shown`+available+`shown`+cell+alpha+cell+`8.0 MiB`, string(page))
	assert.Regexp(t, `>tank</strong><small>`+alpha+`</small>`+cell+`<span class="state \w+">ONLINE<`, string(page))
}
