package chaos

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func testChecker(t *testing.T, w *world) {
	s := newStage(t, w)
	finds := func(r *trial, want ...string) {
		r.t.Helper()
		findings, err := w.check(r.t.Context(), r.scope())
		require.NoError(r.t, err)
		for _, pattern := range want {
			assert.Regexp(r.t, "(?m)^"+pattern, strings.Join(findings, "\n"))
		}
	}
	t.Run("a task's undo is disabled", func(t *testing.T) {
		r, ctx := s.newTrial(t, dropUndo, nil), t.Context()
		k := &task{name: r.name(), profile: "pair"}
		_, err := w.pause(ctx, k)
		require.NoError(t, err)
		require.NoError(t, w.Client.Cancel(ctx, k.id))
		status, err := w.finish(ctx, k)
		require.NoError(t, err)
		require.True(t, status.Released, "Stowage believes that all is gone")
		finds(r, "remains: Job/", "remains: Pod/", "remains: PersistentVolumeClaim/", "remains: PersistentVolume/", "remains: Directory/",
			"outlived its workflow: PersistentVolume/")

		k.update(func() { k.findings = nil })
		r.update(func() { r.fault = none })
		r.sweepUntilClean()
	})
	t.Run("a result and a bystander are spoiled", func(t *testing.T) {
		r := s.newTrial(t, none, nil)
		k := &task{name: r.name(), profile: "pair"}
		require.NoError(t, w.run(t.Context(), k))
		require.NoError(t, w.settle(t.Context(), r.scope()))

		k.update(func() { k.runs = append(k.runs, 0, 1) })
		verdict := w.settle(t.Context(), r.scope())
		require.ErrorIs(t, verdict, errLasting)
		assert.NotContains(t, verdict.Error(), "wrong output")

		workspaces := filepath.Join(w.dir, "workspaces")
		defer harness.WriteFiles(t, workspaces, map[string]string{"operators/data": "theirs", string(w.finished) + "-notes/data": "theirs"})
		harness.WriteFiles(t, w.dir, map[string]string{"workspaces/operators/data": "ours", "outputs/" + k.key(): k.input(), "outputs/" + k.name + "/.stowage-0.part": ""})
		require.NoError(t, os.RemoveAll(filepath.Join(workspaces, string(w.finished)+"-notes")))
		k.update(func() { k.runs = []int{0, 1, 1} })
		finds(r, "changed: Directory/operators", "lost: Directory/", "wrong output: ", "ran again: ", "remains: File/")
	})
	t.Run("finished work is thrown away, and an older object replaced", func(t *testing.T) {
		r, ctx := s.newTrial(t, none, nil), t.Context()
		k := &task{name: r.name(), profile: "pair", inBucket: true, older: true, refusal: http.StatusForbidden}
		require.NoError(t, w.run(ctx, k))
		finds(r, "remains: Directory/")
		require.NoError(t, w.release(ctx, k))
		finds(r, "lost work: ")

		require.NoError(t, w.put(ctx, k, []byte("half")))
		bucket := minio.Core{Client: w.s3}
		upload, err := bucket.NewMultipartUpload(ctx, w.bucket, k.key(), minio.PutObjectOptions{})
		require.NoError(t, err)
		finds(r, "replaced: ", "remains: Upload/")
		require.NoError(t, bucket.AbortMultipartUpload(ctx, w.bucket, k.key(), upload))
	})
	if w.host == nil {
		return
	}
	t.Run("a volume's data is not what was written", func(t *testing.T) {
		r, ctx := s.newTrial(t, none, nil), t.Context()
		r.onHost = true
		l, name := &life{storm: &storm{world: w, t: t}}, r.name()
		require.True(t, l.create(ctx, name, v1alpha1.VolumeSpec{}))
		earlier := l.fill(ctx, name, 0)
		l.fill(ctx, name, 1)
		l.verify(ctx, name, earlier)

		require.ErrorContains(t, l.end(ctx), "wrong data: ")
		require.NoError(t, w.settle(ctx, r.scope()))
	})
	t.Run("a volume's removal is disabled", func(t *testing.T) {
		r := s.newTrial(t, dropUndo, nil)
		r.onHost = true
		_, remove := r.create(v1alpha1.VolumeSpec{Encrypted: true, Claim: &v1alpha1.VolumeClaim{Name: r.name()}})
		remove()
		finds(r, "remains: Volume/", "remains: Dataset/", "remains: Export/", "remains: Secret/", "remains: PersistentVolume/")

		r.update(func() { r.fault = none })
		require.NoError(t, w.settle(t.Context(), r.scope()))
	})
}
