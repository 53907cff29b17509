package starter

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/standin"
)

// archiving returns two fixtures that share an archive. The Temporal of later has none of the histories of f.
func archiving(t *testing.T) (f, later *fixture, folder string) {
	f, later, folder = parallel(t), newFixture(t, standin.Idle), t.TempDir()
	f.archive.URL, later.archive.URL, later.owner = "file://"+folder, "file://"+folder, f.owner
	return f, later, folder
}

func inRun(name string) tes.Task {
	task := hello()
	task.Tags = map[string]string{"run": name}
	return task
}

// store archives a closed task, and returns what its history shows.
func (f *fixture) store(id api.TaskID) (Summary, Record) {
	f.t.Helper()
	task, err := f.Describe(f.t.Context(), id)
	require.NoError(f.t, err)
	require.NoError(f.t, f.ArchiveRecord(f.t.Context(), id, task.run.runID))
	return task, f.get(id)
}

func (f *fixture) complete(id api.TaskID) api.TaskID {
	f.t.Helper()
	f.set(id, api.Status{State: tes.Complete, Released: true, Executors: []api.ExecutorResult{{Stdout: text(0, "hello")}}})
	return id
}

func TestEachReadFindsATaskInTheArchiveOnceItsHistoryIsGone(t *testing.T) {
	f, later, _ := archiving(t)
	id := f.complete(f.submit(inRun("first")))
	listed, want := f.store(id)

	assert.Equal(t, want, later.get(id))
	task, err := later.Describe(t.Context(), id)
	require.NoError(t, err)
	assert.JSONEq(t, string(encode(listed)), string(encode(task)))
	records, err := later.Records(t.Context(), []Summary{listed, task, {ID: id}})
	require.NoError(t, err)
	assert.Equal(t, []Record{want, want, want}, records)
	waited, err := later.WaitReleased(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, want, waited)
	require.NoError(t, later.Cancel(t.Context(), id))
	_, err = later.Rerun(t.Context(), id)
	require.ErrorIs(t, err, ErrNotRerunnable)
	_, err = later.Get(t.Context(), "unknown")
	assert.ErrorIs(t, err, ErrNotFound)
}

func TestATerminatedTaskIsArchivedAsFarAsItCame(t *testing.T) {
	f, later, _ := archiving(t)
	id, logs := f.submit(hello()), &api.ArchivedLogs{Dir: "logs/a/b"}
	f.set(id, api.Status{State: tes.Running, Logs: logs})
	f.terminate(id)
	f.store(id)

	status := later.get(id).Status
	assert.Equal(t, tes.SystemError, status.State)
	assert.Equal(t, logs, status.Logs)
}

func TestAnArchiveThatIsDownFailsOnlyTheReadsThatNeedIt(t *testing.T) {
	f, later, folder := archiving(t)
	id := f.complete(f.submit(inRun("first")))
	f.store(id)
	require.NoError(t, os.RemoveAll(folder))

	_, err := later.Get(t.Context(), id)
	require.ErrorIs(t, err, ErrUnavailable)
	require.NotErrorIs(t, err, ErrNotFound)
	_, err = later.ArchivedRun(t.Context(), "first", "")
	require.ErrorIs(t, err, ErrUnavailable)
	assert.Equal(t, tes.Complete, f.get(id).Status.State)
}

func TestAnIDThatReturnsMixesNoTwoRecords(t *testing.T) {
	f, later, _ := archiving(t)
	key := WithIdempotencyKey("again")
	id := f.complete(f.submit(inRun("first"), key))
	listed, first := f.store(id)

	require.Equal(t, id, later.submit(inRun("second"), key))
	assert.Equal(t, tes.Queued, later.get(id).Status.State)
	later.terminate(id)
	_, second := later.store(id)

	last, _, err := f.findArchived(t.Context(), run{workflowID: string(id)})
	require.NoError(t, err)
	assert.Equal(t, second, last)
	records, err := later.Records(t.Context(), []Summary{listed})
	require.NoError(t, err)
	assert.Equal(t, []Record{first}, records)
	for name, want := range map[string]Record{"first": first, "second": second} {
		records, err := later.ArchivedRun(t.Context(), name, "")
		require.NoError(t, err)
		assert.Equal(t, []Record{withoutBulk(want)}, records)
	}
}

func TestADamagedRecordTakesNoOtherFromItsRun(t *testing.T) {
	f, later, folder := archiving(t)
	damaged, sound := f.complete(f.submit(inRun("first"))), f.complete(f.submit(inRun("first")))
	f.store(damaged)
	f.store(sound)
	files, err := filepath.Glob(filepath.Join(folder, "records", string(damaged), "*"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(files[0], []byte("{"), 0o600))

	report, err := later.RunReport(t.Context(), "first", f.owner)

	require.NoError(t, err)
	assert.Equal(t, 1, report.Complete)
	assert.NotEmpty(t, report.Warning)
}

func TestAnArchivedRunHoldsOnlyItsOwnersTasks(t *testing.T) {
	f, _, _ := archiving(t)
	const run = "../a run/with@odd_characters"
	mine, theirs := f.complete(f.submit(inRun(run))), f.complete(f.submit(inRun(run), WithOwner(rand.Text())))
	for _, id := range []api.TaskID{mine, theirs, f.complete(f.submit(inRun("another")))} {
		f.store(id)
	}

	for owner, want := range map[string][]api.TaskID{"": {mine, theirs}, f.owner: {mine}, "nobody": nil} {
		records, err := f.ArchivedRun(t.Context(), run, owner)
		require.NoError(t, err)
		var found []api.TaskID
		for _, record := range records {
			found = append(found, record.ID)
		}
		assert.Equal(t, want, found)
	}
	records, err := New(f.temporal, WithArchive(api.Archive{})).ArchivedRun(t.Context(), run, "")
	require.NoError(t, err)
	assert.Nil(t, records)
}
