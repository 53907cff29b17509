package server

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/standin"
)

// below returns the fixture with a run's path as its base.
func (f fixture) below(run string) fixture {
	f.url += "/runs/" + url.PathEscape(run)
	return f
}

// listed follows a list to its end, and does not wait for the index.
func (f fixture) listed(path string) (ids []string) {
	for token, more := "", true; more; more = token != "" {
		page := decode[listResponse](f.t, f.get(path+"&page_token="+token), http.StatusOK)
		for _, task := range page.Tasks {
			ids = append(ids, task.ID)
		}
		token = page.NextPageToken
	}
	return ids
}

func TestEveryRouteIsServedBelowARunWhichSetsTheTagAndNarrowsTheList(t *testing.T) {
	f := newFixture(t, Options{})
	f.below(f.run + "other").create(hello)
	for _, prefix := range []string{"", "/v1", "/ga4gh/tes/v1", "//v1/"} {
		name := f.run + prefix + " 50%/é"
		run := f.below(name)
		run.url += prefix

		id := run.named("", `"run": "its own", "k": "v"`)

		assert.Equal(t, map[string]string{"run": name, "k": "v"}, run.task("/tasks/"+id+"?view=BASIC").Tags)
		assert.Equal(t, []string{id}, run.listed("/tasks?"))
		assert.Empty(t, run.listed("/tasks?tag_key=run&tag_value="+f.run+"other"))
		assert.Equal(t, http.StatusOK, run.get("/service-info").status)
		assert.Equal(t, http.StatusOK, run.get("/tasks/service-info").status)
		assert.Equal(t, http.StatusOK, run.post("/tasks/"+id+":cancel", "").status)
		f.awaitState(id, tes.Canceling)
		assert.Equal(t, prefix == "/v1" || prefix == "//v1/", run.task("/tasks/"+id).State == tes.Queued, "the state for TES 0.4")
	}
}

func TestAPathThatNamesNoRunIsRefused(t *testing.T) {
	f := newFixture(t, Options{})
	for path, want := range map[string]int{
		"/runs//v1/tasks": http.StatusBadRequest, "/runs/%ff/tasks": http.StatusBadRequest, "/runs/a/tasks?run=b": http.StatusBadRequest,
		"/stowage/v1/report": http.StatusBadRequest, "/runs/a": http.StatusNotFound, "/runs/a/runs/b/tasks": http.StatusNotFound,
	} {
		assert.Equal(t, want, f.get(path).status, path)
	}
}

func TestTwoUsersRunsOfOneNameStayApart(t *testing.T) {
	f := newFixture(t, Options{})
	f.configure(storageconfig.Server{BasicAuth: users, TaskAccess: storageconfig.AccessOwnerOrAdmin})
	run := f.below(f.run)
	alice, bob, admin := run.as("alice", "a"), run.as("bob", "b"), run.as("root", "r")
	hers, his := alice.create(hello), bob.create(hello)

	assert.Equal(t, []string{hers}, alice.listed("/tasks?"))
	assert.Equal(t, []string{his}, bob.listed("/tasks?"))
	assert.Equal(t, []string{his, hers}, admin.listed("/tasks?"))
	assert.Equal(t, http.StatusNotFound, bob.post("/tasks/"+hers+":cancel", "").status)
	standin.Eventually(t, func(c *assert.CollectT) {
		owners := func(user fixture, query string) []string {
			return decode[starter.RunReport](c, user.send(c, http.MethodGet, "/stowage/v1/report"+query, ""), http.StatusOK).Owners
		}
		assert.Equal(c, []string{"basic:alice", "basic:bob"}, owners(admin, ""))
		assert.Equal(c, []string{"basic:alice"}, owners(admin, "?owner=basic:alice"))
		assert.Equal(c, []string{"basic:bob"}, owners(bob, ""))
		assert.Empty(c, owners(bob, "?owner=basic:alice"))
	})
}
