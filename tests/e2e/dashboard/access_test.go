package dashboard

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestEachUserRerunsOnlyTheirOwnTasksAndOnlyAnAdminSeesStorage(t *testing.T) {
	provider := newIssuer(t)
	s := newSite(t, fmt.Sprintf("Cache: {Claim: cache, MaxSize: 1Gi}\nServer: {OidcAuth: {ServiceConfigURL: %q, RequireAudience: stowage, Admins: [operator]}}", provider.url))
	s.BindClaim(t, "cache", s.Dir(t))
	// A file is in the way of the uploads, so each task keeps its workspace.
	dir := s.Dir(t)
	harness.WriteFiles(t, dir, map[string]string{"results": "in the way"})
	task := s.Script("echo done >/out/result")
	task.Tags, task.Outputs = map[string]string{"run": "nightly"}, []tes.Output{{Path: "/out/result", URL: filepath.Join(dir, "results/result")}}
	own, others := s.submitAs(provider.owner("genomics"), task), s.submitAs(provider.owner("imaging"), task)
	s.awaitClosed(own)
	s.awaitClosed(others)

	require.Equal(t, http.StatusUnauthorized, s.open("/ui/runs/nightly"))
	s.look("sign-in")
	require.Equal(t, http.StatusUnauthorized, s.signIn("not.a.token"))
	assert.Contains(t, s.text("main"), "The bearer token is not valid")
	require.Equal(t, http.StatusOK, s.signIn(provider.token("genomics")))
	assert.Empty(t, evaluate[string](s.browser, `() => document.cookie`, ""))
	s.await("#timeline", string(own))
	assert.NotContains(t, s.text("body"), others)
	s.open("/ui/")
	assert.Equal(t, string(own), s.text(".name"))
	assert.NotContains(t, s.text(".bar"), "Storage")
	assert.Equal(t, http.StatusNotFound, s.open(pageOf(others)))
	assert.Equal(t, http.StatusForbidden, s.open("/ui/storage"))

	s.open(pageOf(own))
	assert.Contains(t, s.text("#storage"), "It holds the only copy of a result")
	s.look("kept")
	require.NoError(t, os.Remove(filepath.Join(dir, "results")))
	require.Equal(t, http.StatusOK, s.navigate(click("#rerun button")))
	s.await("#verdict", "Complete")
	s.FinishUpload(t, api.TaskID(s.text(".crumbs code")), own)
	assert.Equal(t, map[string]string{"results/result": "done\n"}, harness.ReadFiles(t, dir))

	require.Equal(t, http.StatusUnauthorized, s.navigate(click(`[action="/ui/sign-out"] button`)))
	s.signIn(provider.token("operator"))
	s.navigate(click(`.bar [href="/ui/storage"]`))
	assert.Contains(t, s.text("#kept"), others)
	assert.Contains(t, s.text("#volumes"), "ZFS volumes are off")
	s.navigate(click("#cache button"))
	assert.Contains(t, s.text("#cache"), "The cache is empty")
	s.look("storage")
	s.do(click("#kept td > button"))
	require.Equal(t, http.StatusOK, s.navigate(click("#kept form .danger")))
	assert.Contains(t, s.text("#kept"), "No workspace is kept")
	assert.Empty(t, s.Objects(t, others))
}

func TestARunIsReportedToAUserWithAPassword(t *testing.T) {
	s := newSite(t, "Server: {BasicAuth: [{User: pipeline, Password: secret}]}")
	dir := s.Dir(t)
	submit := func(name, script string) api.TaskID {
		task := s.Script(script)
		task.Name, task.Tags = name, map[string]string{"run": "exomes"}
		task.Resources = tes.Resources{CPUCores: 0.25, RAMGb: 0.125, DiskGb: 1}
		task.Inputs = []tes.Input{{Path: "/work/reads.fq", Content: new("ACGT\n")}}
		task.Outputs = []tes.Output{{Path: "/work/reads.fq", URL: filepath.Join(dir, harness.Name("reads"))}}
		return s.submitAs("basic:pipeline", task)
	}
	const align = `exec >&2; head -c 40000000 /dev/zero >/work/index; for n in 1 2 3 4 5 6 7; do echo "aligning the reads of chr$n"; sleep 0.3; done; `
	const truncated = align + `echo "error: reads.fq ends in the middle of a record"; exit 2`
	failed := submit("align (sample 1)", truncated)
	submit("align (sample 2)", truncated)
	submit("align (sample 3)", align)
	submit("index", "true")

	// The browser keeps a password from an address as it does one from its dialog.
	s.server = strings.Replace(s.server, "//", "//pipeline:secret@", 1)
	s.open("/ui/")
	s.await(".tasks", "exomes")
	s.navigate(click(`.tasks [href="/ui/runs/exomes"]`))
	s.await("#failures", "2 tasks of align")
	s.await(".figures .good dd", "2")
	assert.Regexp(t, `(?s)align.*\t3\t2\t.*index.*\t1\t0\t`, s.text("#steps tbody"))
	s.look("run")

	s.awaitClosed(failed)
	s.navigate(click(fmt.Sprintf("#failures [href=%q]", pageOf(failed))))
	assert.Contains(t, s.text("#verdict"), "exited with code 2")
	assert.Contains(t, s.text("#lines"), "reads.fq ends in the middle of a record")
	assert.Regexp(t, `(?s)Queued.*Staging.*Executor 0.*exit code 2`, s.text("#timeline"))
	assert.Regexp(t, `Peak memory\s+[\d.]+ [KM]iB of 128 MiB`, s.text("#usage"))
	assert.True(t, s.has(fmt.Sprintf(`[href$="/namespaces/%s/workflows/%s"]`, s.TemporalNamespace, failed)))
	s.look("task")
	s.open("/ui/")
	s.look("list")
}
