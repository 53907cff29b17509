package clients

import (
	"bytes"
	"encoding/json"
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

// The namespace of the profile "gone" does not exist, which must hold up no other.
const twoTenants = `
Kubernetes: {WorkerImage: "${STOWAGE_IMAGE}"}
Profiles:
  lab:
    Kubernetes: {JobsNamespace: "${NAMESPACE}-lab"}
    LocalStorage: {AllowedDirs: ["${DIR}/lab"]}
  clinic:
    Kubernetes: {JobsNamespace: "${NAMESPACE}-clinic"}
    LocalStorage: {AllowedDirs: ["${DIR}/clinic"]}
  keeping:
    Kubernetes: {JobsNamespace: "${NAMESPACE}-clinic", Retention: {Policy: KeepOnFailure}}
  gone:
    Kubernetes: {JobsNamespace: "${NAMESPACE}-gone"}
Server:
  BasicAuth: [{User: ada, Password: ada-password}, {User: ben, Password: ben-password}]
  Tenants:
    - {Users: [ada], Profiles: [lab]}
    - {Users: [ben], Profiles: [clinic, keeping]}
`

// tenant has the command line and a password, and can reach neither Temporal nor Kubernetes.
type tenant struct {
	*harness.Stowage
	t            *testing.T
	name, server string
}

func (u tenant) try(task tes.Task, args ...string) harness.Outcome {
	u.t.Helper()
	encoded, err := json.Marshal(task)
	require.NoError(u.t, err)
	cmd := u.Command(harness.Context(u.t), "stowage", args...)
	cmd.Env = []string{"STOWAGE_SERVER=" + u.server, "STOWAGE_USER=" + u.name, "STOWAGE_PASSWORD=" + u.name + "-password"}
	cmd.Stdin = bytes.NewReader(encoded)
	return harness.Exec(u.t, cmd)
}

func (u tenant) must(task tes.Task, args ...string) string {
	u.t.Helper()
	outcome := u.try(task, args...)
	require.Zero(u.t, outcome.ExitCode, "%v: %+v", args, outcome)
	return strings.TrimSpace(outcome.Stdout)
}

func (u tenant) task(args ...string) string {
	u.t.Helper()
	return u.must(tes.Task{}, append([]string{"task"}, args...)...)
}

func TestNeitherOfTwoTenantsReachesAnythingOfTheOthers(t *testing.T) {
	t.Parallel()
	dir := harness.Shared(t).Dir(t)
	harness.WriteFiles(t, dir, map[string]string{"lab/data": "the lab's\n", "lab/results": "in the way", "clinic/data": "the clinic's\n", "clinic/results": "in the way"})
	in := harness.Install(t, harness.Options{
		Document: strings.ReplaceAll(twoTenants, "${DIR}", dir), Settings: map[string]string{"server.listen": "127.0.0.1:0"}, Stopped: true,
	})
	lab, clinic := in.AddNamespace(t, "lab"), in.AddNamespace(t, "clinic")
	in.Start(t)
	server := "http://" + startServer(t, in)
	ada, ben := tenant{lab, t, "ada", server}, tenant{clinic, t, "ben", server}
	copying := func(from, to string) tes.Task {
		task := in.Script("tee /out/copy </in/data")
		task.Inputs = []tes.Input{{Path: "/in/data", URL: filepath.Join(dir, from, "data")}}
		task.Outputs = []tes.Output{{Path: "/out/copy", URL: filepath.Join(dir, to, "results/copy")}}
		return task
	}

	// A file is in the way of each upload, so each tenant has a kept workspace in their own namespace.
	adas, bens := ada.must(copying("lab", "lab"), "task", "submit", "-"), ben.must(copying("clinic", "clinic"), "task", "submit", "-")
	running := ada.must(in.Script("sleep 3600"), "task", "submit", "-")
	lab.Kept(t, api.TaskID(adas), tes.SystemError)
	clinic.Kept(t, api.TaskID(bens), tes.SystemError)
	lab.Await(t, api.TaskID(running), harness.Running)

	for refusal, tasks := range map[string][]tes.Task{
		"outside the allowed directories": {copying("lab", "clinic"), copying("clinic", "lab")},
		`may not use the profile "lab"`:   {harness.InProfile(copying("lab", "lab"), "lab")},
	} {
		for _, task := range tasks {
			assert.Contains(t, ben.try(task, "task", "submit", "-").Stderr, refusal)
		}
	}
	for _, command := range []string{"get", "logs", "wait", "cancel", "rerun", "release"} {
		for stranger, id := range map[tenant]string{ben: adas, ada: bens} {
			assert.Contains(t, stranger.try(tes.Task{}, "task", command, id).Stderr, "no such task", command)
		}
	}
	assert.Contains(t, ben.try(tes.Task{}, "task", "cancel", running).Stderr, "no such task")
	for _, list := range [][]string{{"list"}, {"list", "--kept"}} {
		harness.Eventually(t, func(c *assert.CollectT) {
			assert.Contains(c, ada.task(list...), adas)
			assert.Contains(c, ben.task(list...), bens)
		})
		assert.NotContains(t, ben.task(list...), adas)
		assert.NotContains(t, ada.task(list...), bens)
	}
	assert.NotContains(t, ben.task("list", "--owner", "basic:ada"), adas)

	// Each command works on a tenant's own tasks.
	assert.Contains(t, ada.task("get", adas), "retained until")
	assert.Equal(t, "the lab's", ada.task("logs", adas))
	assert.Contains(t, ada.task("get", running), "RUNNING")
	assert.Contains(t, ada.try(tes.Task{}, "task", "release", running).Stderr, "no kept workspace")
	ada.task("cancel", running)
	// A second call finds the release of the first, as it must when a request has timed out.
	ben.task("release", bens)
	ben.task("release", bens)
	assert.Empty(t, clinic.Objects(t, api.TaskID(bens)))
	require.NoError(t, os.Remove(filepath.Join(dir, "lab/results")))
	rerun := ada.task("rerun", adas)
	assert.Contains(t, ada.task("wait", "--released", rerun), "COMPLETE")
	lab.FinishUpload(t, api.TaskID(rerun), api.TaskID(adas))
	assert.Equal(t, "the lab's\n", read(t, filepath.Join(dir, "lab/results/copy")))
	lab.Finish(t, api.TaskID(running), tes.Canceled)

	// The sweep finds a terminated task in its namespace, and keeps the workspace for its owner.
	terminated := ben.must(harness.InProfile(in.Script("sleep 3600"), "keeping"), "task", "submit", "-")
	clinic.Await(t, api.TaskID(terminated), harness.Running)
	require.NoError(t, in.Temporal.TerminateWorkflow(t.Context(), terminated, "", "a test"))
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := in.Client.Sweep(t.Context(), false)
		require.NoError(c, err)
		assert.Contains(c, ben.task("list", "--kept"), terminated)
	})
	assert.NotContains(t, ada.task("list", "--kept"), terminated)
	ben.task("release", terminated)
	assert.Empty(t, clinic.Objects(t, api.TaskID(terminated)))

	// The record keeps only the tail of this, so the rest must have been read while it ran.
	followed := ben.must(in.Script("seq 5000; sleep 4"), "run", "-")
	assert.True(t, strings.HasPrefix(followed, "1\n2\n"), "%.200s", followed)
}
