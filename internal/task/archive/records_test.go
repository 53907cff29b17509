package archive

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var noon = Key{Closed: time.Date(2026, 3, 4, 12, 0, 5, 0, time.UTC), ID: "task", RunID: "r-1"}

func newFolder(t *testing.T) (Archive, string) {
	dir := t.TempDir()
	return Archive{URL: "file://" + dir}, dir
}

func plant(t *testing.T, dir, name, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(content)
		return err
	}))
	return files
}

func TestARecordHasTheDocumentedLayoutAndIsHiddenFromOtherUsers(t *testing.T) {
	a, dir := newFolder(t)
	require.NoError(t, a.PutRecord(t.Context(), noon, Ended{Run: "a", Owner: "b", Logs: "logs/n/task"}, []byte(`{"id":"task"}`)))

	const key = "20260304T120005.000Z_task_r-1"
	files := contents(t, dir)
	assert.Equal(t, map[string]string{
		"records/task/" + key: `{"version":1,"record":{"id":"task"}}`,
		"runs/ca978112ca1bbdcafac231b39a23dc4d/" + key + "@3e23e8160039594a33894f6564e1b134": "",
		"ended/20260304T12/" + key: `{"run":"a","owner":"b","logs":"logs/n/task"}`,
	}, files)
	for name := range files {
		for ; name != "."; name = filepath.Dir(name) {
			info, err := os.Stat(filepath.Join(dir, name))
			require.NoError(t, err)
			assert.Zero(t, info.Mode().Perm()&0o027, name)
		}
	}
}

func TestARecordThatCannotBeOpenedSaysWhyAndIsNoOutage(t *testing.T) {
	for content, want := range map[string]string{
		`{"version":2,"record":{}}`: "has the version 2", `{"version":1`: "damaged", `{"version":1}`: "holds no record",
		`{"version":1,"key":"k","encrypted":"AA=="}`: "temporal.payloadKeysDir is not set",
	} {
		a, dir := newFolder(t)
		plant(t, dir, noon.recordName(), content)
		_, err := a.Record(t.Context(), noon)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, noon.recordName())
		assert.NotErrorIs(t, err, ErrUnreachable)
	}
}

func TestAnEncryptedRecordOutlastsARotationAndOpensOnlyUnderItsOwnName(t *testing.T) {
	a, dir := newFolder(t)
	a.PayloadKeysDir = t.TempDir()
	rotate := func(name string) {
		plant(t, a.PayloadKeysDir, name, rand.Text()+rand.Text())
		plant(t, a.PayloadKeysDir, "current", name)
	}
	rotate("first")
	require.NoError(t, a.PutRecord(t.Context(), noon, Ended{}, []byte(`"open-sesame"`)))
	rotate("second")

	record, err := a.Record(t.Context(), noon)
	require.NoError(t, err)
	assert.JSONEq(t, `"open-sesame"`, string(record))
	stored, other := contents(t, dir)[noon.recordName()], Key{ID: "other"}
	assert.NotContains(t, stored, "sesame")
	plant(t, dir, other.recordName(), stored)
	_, err = a.Record(t.Context(), other)
	assert.ErrorContains(t, err, "damaged")
}

func TestOnlyTasksThatEndedBeforeTheLimitAreDue(t *testing.T) {
	a, _ := newFolder(t)
	var keys, due []Key
	for _, after := range []time.Duration{-48 * time.Hour, -time.Second, time.Second, time.Hour} {
		keys = append(keys, Key{Closed: noon.Closed.Add(after), ID: "task", RunID: "r"})
		require.NoError(t, a.PutRecord(t.Context(), keys[len(keys)-1], Ended{}, nil))
	}
	for key, err := range a.EndedBefore(t.Context(), noon.Closed) {
		require.NoError(t, err)
		due = append(due, key)
	}
	assert.Equal(t, keys[:2], due)
}

func TestDeletingATaskTakesNoLogsButItsOwn(t *testing.T) {
	for _, c := range []struct {
		logs           string
		keepLogs, gone bool
	}{
		{logs: "logs/n/task", gone: true},
		{logs: "logs/n/task", keepLogs: true},
		{logs: "logs/n/other"},
		{logs: "logs/n"},
		{logs: "logs/../task"},
		{logs: "inputs/n/task"},
		{logs: "logs/link/task"},
	} {
		a, dir := newFolder(t)
		for name := range strings.FieldsSeq("logs/n/task/0 logs/n/other/0 task/0 inputs/n/task/0") {
			plant(t, dir, name, "")
		}
		require.NoError(t, os.Mkdir(dir+"/logs/link", 0o700))
		require.NoError(t, os.Symlink("../n/other", dir+"/logs/link/task"))
		want := contents(t, dir)
		if c.gone {
			delete(want, "logs/n/task/0")
		}
		require.NoError(t, a.PutRecord(t.Context(), noon, Ended{Run: "run", Logs: c.logs}, []byte("{}")))

		for range 2 {
			require.NoError(t, a.Delete(t.Context(), noon, c.keepLogs))
		}

		assert.Equal(t, want, contents(t, dir), "%+v", c)
		assert.NoDirExists(t, dir+"/records/task")
	}
}
