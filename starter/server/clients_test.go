package server

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// everyField sets each field of a TES 1.1 task to something other than its default.
const everyField = `{
	"name": "all", "description": "d", "volumes": ["/v"], "tags": {"k": "v"},
	"inputs": [
		{"name": "n", "description": "d", "url": "s3://b/in", "path": "/in", "type": "DIRECTORY", "streamable": true},
		{"path": "/empty", "content": ""}],
	"outputs": [{"name": "n", "description": "d", "url": "s3://b/out", "path": "/out/*", "path_prefix": "/out", "type": "FILE"}],
	"resources": {"cpu_cores": 1, "ram_gb": 0.5, "disk_gb": 2, "preemptible": true, "zones": ["z"],
		"backend_parameters": {"gpu_count": "1"}, "backend_parameters_strict": true},
	"executors": [{"image": "alpine", "command": ["true"], "workdir": "/v", "stdin": "/empty", "stdout": "/v/o", "stderr": "/v/e",
		"env": {"A": "b"}, "ignore_error": true}]
}`

func everyResult(state tes.State) api.Status {
	now := time.Now()
	return api.Status{
		State: state, StartTime: now, EndTime: now, Released: state.Final(),
		Executors: []api.ExecutorResult{{StartTime: now, EndTime: now, Stdout: tes.Excerpt{Data: tes.Bytes("o")}, Stderr: tes.Excerpt{Data: tes.Bytes("e")}}},
		Outputs:   []tes.OutputFileLog{{URL: "s3://b/fits", Path: "/out/fits", SizeBytes: "2147483647"}, {URL: "s3://b/large", Path: "/out/large", SizeBytes: "2147483648"}},
		Log:       []api.LogEntry{{Message: "m"}},
	}
}

// pyTESFields holds the keys that py-tes 0.4 accepts in each object. It throws on any other.
var pyTESFields = map[string]string{
	"":              "id state name description inputs outputs resources executors volumes tags logs creation_time",
	".inputs":       "url path type name description content",
	".outputs":      "url path type name description",
	".resources":    "cpu_cores ram_gb disk_gb preemptible zones",
	".executors":    "image command workdir stdin stdout stderr env",
	".logs":         "start_time end_time metadata logs outputs system_logs",
	".logs.logs":    "start_time end_time stdout stderr exit_code",
	".logs.outputs": "url path size_bytes",
}

func assertPyTESAccepts(t *testing.T, at string, value any) {
	assert.NotNil(t, value, at)
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			assertPyTESAccepts(t, at, item)
		}
	case map[string]any:
		if fields, typed := pyTESFields[at]; typed {
			for key, field := range value {
				assert.Contains(t, strings.Fields(fields), key, at)
				assertPyTESAccepts(t, at+"."+key, field)
			}
		}
	}
}

func TestOnlyV1LeavesOutTheFieldsThatPyTESLacks(t *testing.T) {
	f := newFixture(t, Options{})
	id := f.create(everyField)
	f.set(id, everyResult(tes.Complete))
	for _, view := range []string{"MINIMAL", "BASIC", "FULL"} {
		assertPyTESAccepts(t, "", decode[any](t, f.get("/v1/tasks/"+id+"?view="+view), http.StatusOK))
	}

	current := decode[map[string]any](t, f.get("/ga4gh/tes/v1/tasks/"+id+"?view=FULL"), http.StatusOK)
	for key, written := range decode[map[string]any](t, response{status: http.StatusOK, body: everyField}, http.StatusOK) {
		assert.Equal(t, written, current[key], key)
	}
}

func TestPyTESGetsTheServiceInfoThatItKnows(t *testing.T) {
	f := newFixture(t, Options{})
	info := decode[map[string]any](t, f.get("/v1/tasks/service-info"), http.StatusOK)
	assert.Equal(t, []string{"doc", "name", "storage"}, slices.Sorted(maps.Keys(info)))
	assert.Equal(t, []any{}, info["storage"])
}

func TestV1KeepsTheEarlierStateUntilATaskIsCanceled(t *testing.T) {
	f := newFixture(t, Options{})
	id := f.named("", "")
	f.set(id, api.Status{State: tes.Initializing})
	f.post("/v1/tasks/"+id+":cancel", "")
	f.awaitList("&state=CANCELING", id)

	for _, view := range []string{"MINIMAL", "BASIC", "FULL"} {
		assert.Equal(t, tes.Initializing, f.task("/v1/tasks/"+id+"?view="+view).State)
		list := decode[listResponse](t, f.get("/v1/tasks?name_prefix="+f.run+"&view="+view), http.StatusOK)
		assert.Equal(t, tes.Initializing, list.Tasks[0].State)
		assert.Equal(t, tes.Canceling, f.task("/ga4gh/tes/v1/tasks/"+id+"?view="+view).State)
	}
}

func TestASizeThatCromwellCannotParseMovesToTheMetadata(t *testing.T) {
	f := newFixture(t, Options{})
	id := f.create(hello)
	f.set(id, everyResult(tes.Complete))

	log := f.task("/ga4gh/tes/v1/tasks/" + id + "?view=FULL").Logs[0]
	assert.Equal(t, "2147483647", log.Outputs[0].SizeBytes)
	assert.Empty(t, log.Outputs[1].SizeBytes)
	assert.Equal(t, map[string]string{"size_bytes:s3://b/large": "2147483648"}, log.Metadata)
}

func TestTasksInEachClientsDialectAreAccepted(t *testing.T) {
	f := newFixture(t, Options{})
	for client, fields := range map[string]string{
		"Funnel": `"resources": {"cpuCores": 1, "ramGb": 1}, "creationTime": "", "state": "UNKNOWN"`,
		"Cromwell": `"tags": {"parent": null}, "resources": {"backend_parameters": {"internal_path_prefix": null}},
			"inputs": [{"url": "/a", "path": "/a"}, {"url": "/a", "path": "/a"}], "outputs": [{"url": "/a", "path": "/a"}]`,
		"Nextflow": `"name": "FOO (1)", "outputs": [{"url": "s3://b/w", "path": "/w/*.txt", "path_prefix": "/w", "type": "FILE"}]`,
		"cwl-tes": `"inputs": [{"path": "/in", "content": ""}], "resources": {"ram_gb": 0.25, "disk_gb": 1.024},
			"outputs": [{"url": "s3://b/o", "path": "/o", "type": "DIRECTORY"}, {"url": "s3://b/o/x", "path": "/o/x"}]`,
	} {
		// Funnel's CLI sends blank credentials when it has none.
		reply := f.as("", "").post("/v1/tasks", "{"+fields+", "+hello[1:])
		assert.Equal(t, http.StatusOK, reply.status, "%s: %s", client, reply.body)
	}
}

func TestAnUnknownBackendParameterIsAWarningInTheSystemLogs(t *testing.T) {
	f := newFixture(t, Options{})
	id := f.create(`{"resources": {"backend_parameters": {"VmSize": "large"}}, ` + hello[1:])
	task := f.task("/tasks/" + id + "?view=FULL")
	assert.Empty(t, task.Resources.BackendParameters)
	assert.Contains(t, task.Logs[0].SystemLogs[0], `"VmSize" is not supported`)
}
