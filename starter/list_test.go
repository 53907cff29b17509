package starter

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/time/rate"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/standin"
)

type tags = map[string]string

func (f *fixture) submitAs(name string, tags tags) api.TaskID {
	f.t.Helper()
	task := hello()
	task.Name, task.Tags = name, tags
	return f.submit(task)
}

func TestTagsMatchAsTESSays(t *testing.T) {
	f := parallel(t)
	bar, bat := f.submitAs("", tags{"foo": "bar"}), f.submitAs("", tags{"foo": "bat"})
	empty, both := f.submitAs("", tags{"foo": ""}), f.submitAs("", tags{"foo": "bar", "baz": "bat"})
	lookalike, none := f.submitAs("", tags{"foo=bar": "", "FOO": "bar"}), f.submitAs("", nil)

	f.awaitList(Filter{}, bar, bat, empty, both, lookalike, none)
	f.awaitList(Filter{Tags: tags{"foo": "bar"}}, bar, both)
	f.awaitList(Filter{Tags: tags{"foo": ""}}, bar, bat, empty, both)
	f.awaitList(Filter{Tags: tags{"foo": "bar", "baz": "bat"}}, both)
	f.awaitList(Filter{Tags: tags{"foo": "ba"}})
}

func TestAnyTextIsFoundExactlyAsNameOwnerAndTag(t *testing.T) {
	for name, written := range map[string]string{
		"spaces and brackets": " FOO (1) ",
		"quotes":              `it's "x" OR 'a' = 'a` + "`",
		"backslashes":         `C:\new\`,
		"wildcards":           "100%_!*?:^{}",
		"query words":         "x order by StartTime group by ExecutionStatus -- /* ;",
		"control characters":  "a\x00b\n\t\x1a",
		"list separator":      "a♡b,c",
		"scripts":             "Éß日本語🙂e\u0301\u2028",
		"a date":              "2026-01-02T03:04:05Z",
		"a number":            "007",
		"long":                strings.Repeat("x", 1000),
		"long when escaped":   strings.Repeat("<", 1000),
		"long in bytes":       strings.Repeat("🙂", 250),
	} {
		t.Run(name, func(t *testing.T) {
			f := parallel(t)
			f.owner = written + f.owner[:20]
			// It differs only where the index cannot tell, if anywhere.
			near := strings.ToUpper(keyword(written)) + "!"
			id, other := f.submitAs(written+".", tags{written: written}), f.submitAs(near, tags{near: near})
			_, err := f.Submit(t.Context(), hello(), WithOwner(f.owner+"!"))
			require.NoError(t, err)

			f.awaitList(Filter{}, id, other)
			f.awaitList(Filter{NamePrefix: written + "."}, id)
			f.awaitList(Filter{Tags: tags{written: written}}, id)
			f.awaitList(Filter{Tags: tags{written: ""}}, id)
		})
	}
}

func TestANamePrefixRespectsCaseAndHasNoWildcards(t *testing.T) {
	f := parallel(t)
	lower, upper, third := f.submitAs("align_1", nil), f.submitAs("ALIGN_1", nil), f.submitAs("align-1", nil)
	f.awaitList(Filter{}, lower, upper, third)
	f.awaitList(Filter{NamePrefix: "align"}, lower, third)
	f.awaitList(Filter{NamePrefix: "align_"}, lower)
	f.awaitList(Filter{NamePrefix: "%"})
}

func TestTagsBeyondTheIndexAndTheMemoStillFilter(t *testing.T) {
	f := parallel(t)
	many := tags{"": ""}
	for i := range 6000 {
		many[fmt.Sprintf("%04d", i)] = "<"
	}
	id, plain := f.submitAs("", many), f.submitAs("", nil)

	f.awaitList(Filter{}, id, plain)
	f.awaitList(Filter{Tags: tags{"5999": "<"}}, id)
	f.awaitList(Filter{Tags: tags{"": ""}}, id)
	f.awaitList(Filter{Tags: many}, id)
	f.awaitList(Filter{Tags: tags{"5999": ">"}})
}

func TestPeopleCanSearchOrdinaryTagsInTemporal(t *testing.T) {
	f := parallel(t)
	id := f.submitAs("FOO (1)", tags{"run": f.owner})
	query := fmt.Sprintf("StowageTags = 'run=%s' AND StowageName = 'FOO (1)' AND StowageState = 'QUEUED'", f.owner)
	standin.Eventually(t, func(c *assert.CollectT) {
		response, err := f.director.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: query})
		require.NoError(c, err)
		require.Len(c, response.GetExecutions(), 1)
		assert.EqualValues(c, id, response.GetExecutions()[0].GetExecution().GetWorkflowId())
	})
}

func TestTheStateFilterAgreesWithGetAboutTerminatedTasks(t *testing.T) {
	f := parallel(t)
	in := func(status api.Status) api.TaskID {
		id := f.submit(hello())
		f.set(id, status)
		return id
	}
	running, failed := in(api.Status{State: tes.Running}), in(api.Status{State: tes.SystemError, Released: true})
	cutShort, cutInCleanup := in(api.Status{State: tes.Running}), in(api.Status{State: tes.Complete})
	f.terminate(cutShort)
	f.terminate(cutInCleanup)

	f.awaitList(Filter{State: tes.SystemError}, failed, cutShort)
	f.awaitList(Filter{State: tes.Running}, running)
	f.awaitList(Filter{State: tes.Complete}, cutInCleanup)
}

func TestPagesHoldEveryMatchOnceWhicheverClientAsks(t *testing.T) {
	f := parallel(t)
	var want, all []api.TaskID
	for range 5 {
		match := f.submitAs("match", nil)
		want, all = append(want, match), append(all, match, f.submitAs("MATCH", nil))
	}
	f.awaitList(Filter{}, all...)

	var found []api.TaskID
	request := ListRequest{Filter: Filter{Owner: f.owner, NamePrefix: "match"}, PageSize: 2}
	for more := true; more; more = request.PageToken != "" {
		page, err := New(f.temporal).List(t.Context(), request)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.Tasks), 2)
		for _, task := range page.Tasks {
			found = append(found, task.ID)
		}
		request.PageToken = page.NextPageToken
	}
	assert.ElementsMatch(t, want, found)
}

func TestAWrongListRequestNamesItsField(t *testing.T) {
	f := parallel(t)
	f.awaitList(Filter{}, f.submit(hello()), f.submit(hello()))
	page, err := f.List(t.Context(), ListRequest{Filter: Filter{Owner: f.owner}, PageSize: 1})
	require.NoError(t, err)

	for _, c := range []struct {
		field   fault.Path
		request ListRequest
	}{
		{"state", ListRequest{Filter: Filter{State: "DONE"}}},
		{"page_size", ListRequest{PageSize: -1}},
		{"page_size", ListRequest{PageSize: MaxPageSize + 1}},
		{"page_token", ListRequest{PageToken: "?"}},
		{"page_token", ListRequest{Filter: Filter{Owner: f.owner}, PageToken: page.NextPageToken[:len(page.NextPageToken)-2]}},
		{"page_token", ListRequest{Filter: Filter{Owner: "another"}, PageToken: page.NextPageToken}},
	} {
		_, err := f.List(t.Context(), c.request)
		var faults fault.List
		require.ErrorAs(t, err, &faults)
		assert.Equal(t, c.field, faults[0].Path)
	}
}

func TestAListThatCannotGetItsTurnInTimeNeverReachesTemporal(t *testing.T) {
	f := parallel(t)
	f.visibility = rate.NewLimiter(rate.Every(24*time.Hour), 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	request := ListRequest{Filter: Filter{Owner: f.owner}}

	_, err := f.List(ctx, request)
	require.NoError(t, err)
	_, err = f.List(ctx, request)
	assert.ErrorIs(t, err, ErrUnavailable)
	assert.Equal(t, 1, f.temporal.Calls("ListWorkflowExecutions"))
}
