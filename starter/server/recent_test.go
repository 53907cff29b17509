package server

import (
	"context"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

// laggingIndex is a Temporal whose index never gets past a moment.
type laggingIndex struct {
	client.Client
	until time.Time
}

func (l laggingIndex) ListWorkflow(ctx context.Context, request *workflowservice.ListWorkflowExecutionsRequest) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	request.Query += " AND StartTime < '" + l.until.Format(time.RFC3339Nano) + "'"
	return l.Client.ListWorkflow(ctx, request)
}

func TestANewTaskIsInTheNextListWithAnyFilterThoughThePageIsShared(t *testing.T) {
	f := newFixture(t, Options{})
	for _, query := range []string{"name_prefix=" + f.run, "tag_key=" + f.run, "run=" + f.run + "&state=QUEUED&view=FULL"} {
		before := f.listed("/tasks?" + query)
		id := f.named("", `"run": "`+f.run+`", "`+f.run+`": ""`)
		assert.Equal(t, append([]string{id}, before...), f.listed("/tasks?"+query), query)
	}
}

func TestTasksThatTheIndexLacksAreListedOnceAndInTheirPresentStates(t *testing.T) {
	f := newFixture(t, Options{})
	all := []string{f.named("", ""), f.named("", "")}
	server := httptest.NewServer(newHandler(starter.New(laggingIndex{f.temporal, time.Now()}), Options{}.withDefaults()))
	defer server.Close()
	f.url = server.URL
	f.awaitList("", all...)
	for range 5 {
		all = append(all, f.named("", ""))
	}
	slices.Reverse(all)
	list := "/tasks?page_size=2&name_prefix=" + f.run

	assert.Equal(t, all, f.listed(list))

	f.set(all[0], api.Status{State: tes.Running})
	assert.Equal(t, all[:1], f.listed(list+"&state=RUNNING"))
	for _, id := range all[1:4] {
		f.set(id, api.Status{State: tes.Complete, Released: true})
	}
	assert.Equal(t, all[4:], f.listed(list+"&state=QUEUED"))
	assert.Equal(t, all[1:4], f.listed(list+"&state=COMPLETE"))
	assert.ElementsMatch(t, all, f.listed(list))
}

func TestRecentTasksAreForgottenByAgeAndTheOldestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recent recentTasks
		large := strings.Repeat("x", recentBytes/3)
		for _, id := range []api.TaskID{"a", "b", "c"} {
			recent.add(starter.Summary{ID: id, Name: large})
		}
		var ids []api.TaskID
		for _, task := range recent.matching(starter.Filter{}) {
			ids = append(ids, task.ID)
		}
		assert.Equal(t, []api.TaskID{"c", "b"}, ids)

		time.Sleep(recentLifetime + time.Second)
		assert.Empty(t, recent.matching(starter.Filter{}))
	})
}
