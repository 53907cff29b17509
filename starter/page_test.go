package starter

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

func idsOf(tasks []Summary) (ids []api.TaskID) {
	for _, task := range tasks {
		ids = append(ids, task.ID)
	}
	return ids
}

func cutPage(t *testing.T, request ListRequest, tasks []Summary) Page {
	t.Helper()
	from, err := request.validate()
	require.NoError(t, err)
	return Page{request: request, from: from}.add(tasks)
}

func TestEachTaskIsOnOnePageWheneverItClosesOrIsIndexed(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		tasks := make([]Summary, random.IntN(1<<random.IntN(11)))
		var want, found []api.TaskID
		for i := range tasks {
			// Many share a time.
			tasks[i] = Summary{ID: api.TaskID(fmt.Sprint("t", i)), Created: time.Unix(1, int64(random.IntN(100*len(tasks)))*20), Closed: random.IntN(3) == 0}
			if random.IntN(4) > 0 {
				tasks[i].Name, want = "match", append(want, tasks[i].ID)
			}
		}
		request := ListRequest{Filter: Filter{NamePrefix: "match"}}
		for more := true; more; more = request.PageToken != "" {
			request.PageSize = 1 + random.IntN(1+len(tasks)/4)
			random.Shuffle(len(tasks), func(i, j int) { tasks[i], tasks[j] = tasks[j], tasks[i] })
			indexed := random.IntN(len(tasks) + 1)
			page := cutPage(t, request, tasks[:indexed]).With(tasks[indexed/2:])

			require.LessOrEqual(t, len(page.Tasks), request.PageSize, "seed %d", seed)
			require.Less(t, len(page.NextPageToken), 2200, "seed %d", seed)
			found, request.PageToken = append(found, idsOf(page.Tasks)...), page.NextPageToken
			for i := range tasks {
				tasks[i].Closed = tasks[i].Closed || random.IntN(10) == 0
			}
		}
		require.Equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(found)), "seed %d", seed)
	}
}

func TestOpenTasksComeFirstAndThenTheNewest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	tasks := make([]Summary, 400)
	for i := range tasks {
		tasks[i] = Summary{ID: api.TaskID(fmt.Sprint("t", i)), Created: time.Unix(int64(1+i), 0), Closed: random.IntN(2) == 0}
	}
	var found []api.TaskID
	for request, more := (ListRequest{PageSize: 7}), true; more; more = request.PageToken != "" {
		page := cutPage(t, request, tasks)
		found, request.PageToken = append(found, idsOf(page.Tasks)...), page.NextPageToken
	}
	slices.SortFunc(tasks, func(a, b Summary) int { return cmp.Or(openFirst(a, b), b.Created.Compare(a.Created)) })
	assert.Equal(t, idsOf(tasks), found)
}

func TestAPageGivesUpOnCandidatesThatNeverMatch(t *testing.T) {
	tasks := make([]Summary, maxCandidates+1)
	for i := range tasks {
		tasks[i] = Summary{ID: api.TaskID(fmt.Sprint("t", i)), Created: time.Unix(int64(1+i), 0), Closed: true}
	}
	tasks[0].Name = "match"
	request := ListRequest{Filter: Filter{NamePrefix: "match"}}

	first := cutPage(t, request, tasks)
	request.PageToken = first.NextPageToken

	assert.Empty(t, first.Tasks)
	assert.Equal(t, tasks[:1], cutPage(t, request, tasks).Tasks)
}

func TestTemporalsIndexGivesEachTaskOnceThoughTasksCloseBetweenPages(t *testing.T) {
	for name, reorder := range map[string]func([]api.TaskID){
		"the oldest first": func([]api.TaskID) {},
		"the newest first": slices.Reverse[[]api.TaskID],
		"in any order": func(ids []api.TaskID) {
			rand.New(rand.NewPCG(1, 0)).Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := parallel(t)
			var all []api.TaskID
			for range 12 {
				all = append(all, f.submit(hello()))
			}
			f.awaitList(Filter{}, all...)
			closing := slices.Clone(all)
			reorder(closing)

			var found []api.TaskID
			request := ListRequest{Filter: Filter{Owner: f.owner}, PageSize: 2}
			for closed, more := 0, true; more; more = request.PageToken != "" {
				page, err := New(f.temporal).List(t.Context(), request)
				require.NoError(t, err)
				found, request.PageToken = append(found, idsOf(page.Tasks)...), page.NextPageToken
				if closed < len(all) {
					for _, id := range closing[closed : closed+6] {
						f.terminate(id)
					}
					closed += 6
					f.awaitList(Filter{State: tes.SystemError}, closing[:closed]...)
				}
			}
			assert.ElementsMatch(t, all, found)
		})
	}
}
