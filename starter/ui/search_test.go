package ui

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/starter"
)

func searchAll(t *testing.T, logs []starter.LogFile, first int, from int64, text string) (searchEnd, string) {
	t.Helper()
	reply := httptest.NewRecorder()
	end, err := streamMatches(visit{Request: httptest.NewRequest(http.MethodGet, Root, nil), w: reply}, logs, first, from, text)
	require.NoError(t, err)
	return end, reply.Body.String()
}

func TestAMatchIsFoundOnceWhereverItLiesToTheEdgeOfABlock(t *testing.T) {
	for shift := range len("Needle") + 2 {
		log := strings.Repeat("\n", searchBlock-shift-2) + "a Needle b\n"
		end, html := searchAll(t, []starter.LogFile{{SectionReader: logOf(log), Stream: api.Stdout}}, 0, 0, "nEEDLE")
		assert.Equal(t, searchEnd{Matches: 1, Searched: int64(len(log))}, end)
		assert.Contains(t, html, "<code>a <mark>Needle</mark> b</code>")
	}
}

func TestASearchStopsAtItsLimitAndGoesOnFromThere(t *testing.T) {
	logs := []starter.LogFile{
		{SectionReader: logOf(strings.Repeat("a&b a&b\n", maxMatches-1)), Stream: api.Stdout},
		{SectionReader: logOf(strings.Repeat("a&b\n", 3)), Stream: api.Stderr},
	}
	end, _ := searchAll(t, logs, 0, 0, "a&b")
	assert.Equal(t, maxMatches, end.Matches)
	next, err := url.Parse(end.Next)
	require.NoError(t, err)
	assert.Equal(t, url.Values{"q": {"a&b"}, "log": {"0.0.stderr"}, "from": {"3"}}, next.Query())

	end, html := searchAll(t, logs, 1, 3, "a&b")
	assert.Equal(t, searchEnd{Matches: 2, Searched: 9}, end)
	assert.Contains(t, html, "?log=0.0.stderr&amp;at=8#found")
}
