package ui

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

// slowViewer takes a minute to read a run, and cannot reach the archive.
type slowViewer struct {
	Viewer
	reads int
}

func (*slowViewer) Identity() Identity { return Identity{} }

func (v *slowViewer) RunRecords(context.Context, string, string) ([]starter.Record, error) {
	time.Sleep(time.Minute)
	v.reads++
	return []starter.Record{{ID: "only", Created: time.Now(), Status: api.Status{State: tes.Queued}}}, starter.ErrPartialRun
}

func TestASlowRunIsReadOnceInTheBackgroundAndSaysWhatItLacks(t *testing.T) {
	viewer := &slowViewer{}
	synctest.Test(t, func(t *testing.T) {
		handler := New(Options{Timeout: time.Minute, Admit: func(*http.Request) (Viewer, error) { return viewer, nil }})
		show := func() string {
			reply := httptest.NewRecorder()
			handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/ui/runs/large", nil))
			return reply.Body.String()
		}
		assert.Contains(t, show(), "Reading the run")
		assert.Contains(t, show(), "Reading the run")
		time.Sleep(time.Minute)
		assert.Contains(t, show(), "/ui/tasks/only")
		assert.Contains(t, show(), "The archive cannot be read")
	})
	assert.Equal(t, 1, viewer.reads)
}

// sharedViewer sees two owners' runs of one name.
type sharedViewer struct{ slowViewer }

func (*sharedViewer) RunRecords(_ context.Context, _, owner string) (records []starter.Record, _ error) {
	for _, name := range []string{"ada", "ben"} {
		if owner == "" || owner == name {
			records = append(records, starter.Record{ID: api.TaskID("of-" + name), Owner: name, Created: time.Now(), Status: api.Status{State: tes.Queued}})
		}
	}
	return records, nil
}

func TestTwoOwnersRunsOfOneNameAreShownApart(t *testing.T) {
	handler := New(Options{Timeout: time.Minute, Admit: func(*http.Request) (Viewer, error) { return &sharedViewer{}, nil }})
	show := func(path string) string {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		return reply.Body.String()
	}
	assert.Contains(t, show("/ui/runs/nightly"), "/ui/runs/?name=nightly&amp;owner=ben")
	assert.NotContains(t, show("/ui/runs/nightly"), "/ui/tasks/of-")
	assert.Contains(t, show("/ui/runs/?name=nightly&owner=ben"), "/ui/tasks/of-ben")
	assert.NotContains(t, show("/ui/runs/?name=nightly&owner=ben"), "/ui/tasks/of-ada")
}
