package results

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const sharedWorkspace = `
Kubernetes:
  Storage:
    WorkspaceVolume: shared
    volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
GenericS3: [` + labS3 + `]`

// neighbour is another task's directory on a shared claim.
var neighbour = map[string]string{"neighbour/files/out/secret": "the neighbour's data\n"}

// installShared puts every workspace on one claim, and returns its folder.
func installShared(t *testing.T, layout storageconfig.Layout) (*harness.Installation, string) {
	t.Helper()
	volume := harness.Shared(t).Dir(t)
	harness.WriteFiles(t, volume, neighbour)
	in := install(t, layout, sharedWorkspace)
	in.BindClaim(t, "shared", volume)
	addSecret(t, in, "s3", in.Lab.S3Key, in.Lab.S3Secret)
	return in, volume
}

func TestOnlyLinksToTheTasksOwnFilesAreFollowed(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in, volume := installShared(t, layout)
		b := newBucket(t, nil)
		foreign := map[string]string{
			"relative": "../../../neighbour/files/out/secret", "folder": "../../../neighbour", "node": volume + "/neighbour/files/out/secret",
			"workdir": "/var/lib/stowage/work/neighbour/files/out/secret", "environ": "/proc/self/environ", "control": "../../control", "loop": "loop",
		}
		script := []string{"cd /out; echo own >own; ln -s own near; ln -s /in/given far; ln -s ../in tree; ln -s /in/given /top; mkfifo pipe"}
		for name, target := range foreign {
			script = append(script, "ln -s "+target+" "+name)
		}
		task := in.Script(strings.Join(script, "; "))
		task.Inputs = []tes.Input{inline("/in/given", "given\n")}
		task.Outputs = []tes.Output{
			{Path: "/out", URL: b.url("all")}, {Path: "/top", URL: b.url("top")}, {Path: "/out/folder/files/out/secret", URL: b.url("through")},
			{Path: "/out/f*/*/*/secret", PathPrefix: "/out", URL: b.url("matched")},
		}

		record := in.RunKept(t, task, tes.SystemError)

		assert.Contains(t, record.Status.Reason, "/out/folder")
		assert.Equal(t, map[string]string{
			"all/own": "own\n", "all/near": "own\n", "all/far": "given\n", "all/tree/given": "given\n", "top": "given\n",
		}, b.objects(t, ""))
		for _, name := range append(slices.Collect(maps.Keys(foreign)), "pipe") {
			assert.Contains(t, harness.Log(record.Status), "/out/"+name)
		}
		assert.Equal(t, neighbour, harness.ReadFiles(t, volume))
	})
}

func TestAnExecutorCannotPointTheNextOnesMountAtAnotherTask(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in, volume := installShared(t, layout)
		dir := in.Dir(t)
		source := protocol.ExecutorRoot + "/" + protocol.DirFiles + "/out"
		task := in.Script(fmt.Sprintf("mv %[1]s %[1]s.old; ln -s ../../neighbour/files/out %[1]s", source), "cat /out/secret; echo x >/out/planted")
		task.Outputs = []tes.Output{{Path: "/out/secret", URL: dir + "/secret"}}

		id := in.Submit(t, task)
		status := in.Await(t, id, func(status api.Status) bool { return status.Released })

		assert.NotEqual(t, tes.Complete, status.State)
		assert.NotContains(t, fmt.Sprint(harness.Streams(status)), "neighbour's data")
		assert.Empty(t, harness.ReadFiles(t, dir))
		assert.Equal(t, neighbour, harness.ReadFiles(t, volume))
	})
}

func TestAFileURLFollowsNoLinkOutOfTheAllowedDirectories(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		dir := in.Dir(t)
		require.NoError(t, os.Symlink("/proc/self/environ", dir+"/link"))
		task := in.Script("cat /in/file")
		task.Inputs = []tes.Input{{Path: "/in/file", URL: dir + "/link"}}

		record := in.Run(t, task, tes.SystemError)

		assert.Contains(t, record.Status.Reason, "outside the allowed directories")
		assert.Empty(t, record.Status.Executors)
	})
}

func TestTheWorkersCredentialIsInNoHistoryObjectLogOrExecutor(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		b, held := newBucket(t, map[string]string{"given": "given\n"}), newGate(t)
		in := install(t, layout, "GenericS3: ["+labS3+"]")
		addSecret(t, in, "s3", b.lab.S3Key, b.lab.S3Secret)
		task := in.Script(`test ! -e /var/run/secrets
			{ cat /proc/[0-9]*/environ || true; find ` + protocol.ExecutorRoot + ` -type f -size -1000k ! -name view -exec cat {} +; } >/data/view; ` + held.pass)
		task.Inputs = []tes.Input{{Path: "/data/given", URL: b.url("given")}}
		task.Outputs = []tes.Output{{Path: "/data/view", URL: b.url("view")}}
		id := in.Submit(t, task)
		output := func(program string, args ...string) string {
			outcome := harness.Exec(t, in.Command(harness.Context(t), program, append(args, "--namespace", in.Namespace)...))
			require.Zero(t, outcome.ExitCode, outcome.Stderr)
			return outcome.Stdout
		}

		held.await(t, in, id, 1)
		places := map[string]string{
			"objects":  output("kubectl", "get", "jobs,pods,persistentvolumeclaims,configmaps,events", "--output=json"),
			"Pod logs": output("kubectl", "logs", "--selector", api.LabelTaskID, "--all-containers", "--ignore-errors", "--tail=-1"),
		}
		for _, pod := range in.Pods(t, id) {
			for _, container := range pod.Spec.Containers {
				places["packed orders"] += unpackedManifest(container)
			}
		}
		held.open()
		in.Finish(t, id, tes.Complete)
		places["executor"], places["worker log"] = b.objects(t, "")["view"], in.Log(t)
		for events := in.Temporal.GetWorkflowHistory(harness.Context(t), string(id), "", false, 0); events.HasNext(); {
			event, err := events.Next()
			require.NoError(t, err)
			encoded, err := event.Marshal()
			require.NoError(t, err)
			places["history"] += string(encoded)
		}

		assert.Contains(t, places["executor"], "PATH=")
		for place, text := range places {
			assert.NotEmpty(t, text, place)
			assert.False(t, strings.Contains(text, b.lab.S3Secret), "the credential is in the %s", place) //nolint:testifylint // NotContains would print megabytes.
		}
	})
}

// unpackedManifest opens the gzip and base64 that would hide a text from a search.
func unpackedManifest(container corev1.Container) string {
	env := map[string]string{}
	for _, variable := range container.Env {
		env[variable.Name] = variable.Value
	}
	manifest, err := protocol.Decode[protocol.Manifest](protocol.EnvManifest, func(name string) string { return env[name] })
	if err != nil {
		return "" // Only a worker has one.
	}
	return fmt.Sprintf("%+v", manifest)
}
