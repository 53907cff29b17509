package starter

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/standin"
)

func TestMain(m *testing.M) { standin.Main(m) }

// fixture is a client whose tasks have an owner that no other test uses.
type fixture struct {
	*Client
	t        *testing.T
	temporal *standin.Connection
	// director moves tasks along, on a connection whose calls are not counted.
	director *standin.Connection
	owner    string
}

func newFixture(t *testing.T, namespace string) *fixture {
	temporal := standin.Connect(t, namespace)
	return &fixture{Client: New(temporal), t: t, temporal: temporal, director: standin.Connect(t, namespace), owner: rand.Text()}
}

func parallel(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, standin.Served)
}

func hello() tes.Task {
	return tes.Task{Name: "hello", Executors: []tes.Executor{{Image: "alpine", Command: []string{"echo", "hello"}}}}
}

func (f *fixture) submit(task tes.Task, options ...SubmitOption) api.TaskID {
	f.t.Helper()
	id, err := f.Submit(f.t.Context(), task, append([]SubmitOption{WithOwner(f.owner)}, options...)...)
	require.NoError(f.t, err)
	return id
}

func (f *fixture) set(id api.TaskID, status api.Status) {
	f.t.Helper()
	f.director.SetStatus(f.t, id, status)
}

func (f *fixture) terminate(id api.TaskID) {
	f.t.Helper()
	require.NoError(f.t, f.director.TerminateWorkflow(f.t.Context(), string(id), "", "by hand"))
}

// get returns a record that a worker or the history has filled.
func (f *fixture) get(id api.TaskID) (record Record) {
	f.t.Helper()
	standin.Eventually(f.t, func(c *assert.CollectT) {
		var err error
		record, err = f.Get(f.t.Context(), id)
		require.NoError(c, err)
		require.False(c, record.Partial)
	})
	return record
}

func (f *fixture) awaitState(id api.TaskID, want tes.State) {
	f.t.Helper()
	standin.Eventually(f.t, func(c *assert.CollectT) {
		task, err := f.Describe(f.t.Context(), id)
		require.NoError(c, err)
		require.Equal(c, want, task.State)
	})
}

// awaitList waits until a filter, narrowed to the fixture's owner, finds exactly these tasks.
func (f *fixture) awaitList(filter Filter, want ...api.TaskID) {
	f.t.Helper()
	filter.Owner = f.owner
	standin.Eventually(f.t, func(c *assert.CollectT) {
		var found []api.TaskID
		for task, err := range f.All(f.t.Context(), filter) {
			require.NoError(c, err)
			found = append(found, task.ID)
		}
		require.ElementsMatch(c, want, found, "%.200v", filter.query())
	})
}

func text(offset int64, data string) tes.Excerpt {
	return tes.Excerpt{Offset: offset, Data: tes.Bytes(data)}
}
