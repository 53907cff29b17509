package clients

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const withHostPrograms = `
LocalStorage: {AllowedDirs: ["${FILES}"]}
Kubernetes:
  WorkerImage: "${STOWAGE_IMAGE}"
  ExecutorTemplate: |
    spec:
      template:
        spec:
          containers:
            - name: job
              env: [{name: PATH, value: %q}]
              volumeMounts: [%s]
          volumes: [%s]
`

// lendPython returns a storage document whose executors have the host's
// programs, read-only, with python first on their PATH. Every job of Snakemake
// runs Bash and Snakemake, and the lab's images have neither.
func lendPython(python string) string {
	bin := filepath.Dir(python)
	environments := filepath.Join(bin, "../..") // Snakemake's and that of py-tes.
	var mounts, volumes []string
	for i, dir := range []string{"/bin", "/lib", "/lib64", "/usr", environments} {
		if _, err := os.Stat(dir); err != nil {
			continue // Only some architectures have /lib64.
		}
		mounts = append(mounts, fmt.Sprintf("{name: host-%d, mountPath: %q, readOnly: true}", i, dir))
		volumes = append(volumes, fmt.Sprintf("{name: host-%d, hostPath: {path: %q}}", i, dir))
	}
	return fmt.Sprintf(withHostPrograms, bin+":/usr/bin:/bin", strings.Join(mounts, ", "), strings.Join(volumes, ", "))
}

// serveInLab returns a URL at which programs in the lab's network reach a server on the host's loopback.
func serveInLab(t *testing.T, s *harness.Stowage, address string) string {
	t.Helper()
	listener, err := s.Lab.Listen(t.Context())
	require.NoError(t, err)
	relay := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address}), ReadHeaderTimeout: harness.Patience,
	}}
	relay.Start()
	t.Cleanup(relay.Close)
	return relay.URL
}

var submitted = regexp.MustCompile(`Task submitted: (\S+)`)

// withSnakemake returns an installation that can run Snakemake's jobs, and a way to run a workflow on it.
func withSnakemake(t *testing.T) (_ *harness.Installation, run func(dir, workflow string, jobs int) harness.Outcome) {
	t.Helper()
	python, err := filepath.EvalSymlinks(harness.Shared(t).Command(t.Context(), "snakemake-python").Path)
	require.NoError(t, err, "run make setup-clients")
	in := harness.Install(t, harness.Options{Document: lendPython(python), Settings: map[string]string{
		// Snakemake 7 cannot use Basic auth, and calls the server by an address other than loopback.
		"server.listen": "127.0.0.1:0", "server.allowUnauthenticated": "true",
	}})
	server := serveInLab(t, in.Stowage, startServer(t, in))
	return in, func(dir, workflow string, jobs int) harness.Outcome {
		// Inside the lab's network, Snakemake has no route out. Its default scheduler needs a solver that is not installed.
		return harness.Exec(t, in.Lab.Command(harness.Context(t), "env", "--chdir", dir, "XDG_CACHE_HOME="+in.Dir(t), python, "-m", "snakemake",
			"--snakefile", workflow, "--tes", server+"/runs/"+workflow, "--container-image", in.Lab.Image, "--jobs", fmt.Sprint(jobs), "--scheduler", "greedy"))
	}
}

func TestSnakemakeRunsARuleThatNeverWritesItsLog(t *testing.T) {
	t.Parallel()
	in, run := withSnakemake(t)
	dir := in.Dir(t)
	// The workflow is not named Snakefile, since a task must be recognised without one.
	harness.WriteFiles(t, dir, map[string]string{"words.smk": read(t, "testdata/words.smk"), "text.txt": "the tide turns the ship\n"})

	outcome := run(dir, "words.smk", 1)

	jobs := submitted.FindAllStringSubmatch(outcome.Stderr, -1)
	for _, job := range jobs {
		record := in.Finish(t, api.TaskID(job[1]), tes.Complete)
		assert.Equal(t, "Snakemake", record.Task.Engine())
		assert.Equal(t, "words.smk", record.Task.Run())
		assert.Contains(t, []string{"split", "rank"}, record.Task.Step())
		assert.NotContains(t, harness.Log(record.Status), "never written")
	}
	require.Zero(t, outcome.ExitCode, outcome.Stderr)
	assert.Len(t, jobs, 2, outcome.Stderr)
	assert.Equal(t, map[string]string{
		"words.txt":   "the\ntide\nturns\nthe\nship\n",
		"ranking.txt": "the 2\nship 1\ntide 1\nturns 1\n",
	}, harness.ReadFiles(t, dir+"/results"))
	// The Snakemake inside the job makes an empty file for a log that its rule did not write.
	assert.Equal(t, map[string]string{"rank.log": "ranked\n", "split.log": ""}, harness.ReadFiles(t, dir+"/logs"))
}
