package server

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
)

func TestATaskIsCreatedReadAndCanceledUnderEveryPrefix(t *testing.T) {
	f := newFixture(t, Options{})
	for _, prefix := range []string{"/ga4gh/tes/v1", "/v1", "", "//v1"} {
		id := string(decode[createResponse](t, f.post(prefix+"/tasks/", hello), http.StatusOK).ID)
		assert.JSONEq(t, `{"id": "`+id+`", "state": "QUEUED"}`, f.get(prefix+"/tasks/"+id).body)
		assert.Equal(t, "alpine", f.task(prefix + "/tasks/" + id + "?view=FULL").Executors[0].Image)

		assert.JSONEq(t, `{}`, f.post(prefix+"/tasks/"+id+":cancel", "").body)
		f.awaitState(id, tes.Canceling)
		f.set(id, api.Status{State: tes.Canceled, Released: true})
		assert.JSONEq(t, `{}`, f.post(prefix+"/tasks/"+id+"%3Acancel", "{}").body)
		assert.Equal(t, tes.Canceled, f.task(prefix+"/tasks/"+id).State)
	}
}

func TestTheBasicViewLeavesOutContentStreamsAndSystemLogs(t *testing.T) {
	f := newFixture(t, Options{})
	id := f.create(`{"inputs": [{"path": "/in", "content": "inline"}], ` + hello[1:])
	f.set(id, api.Status{
		State: tes.ExecutorError, Released: true,
		Executors: []api.ExecutorResult{{ExitCode: 2, Stdout: tes.Excerpt{Data: tes.Bytes("out\xff")}, Stderr: tes.Excerpt{Data: tes.Bytes("err")}}},
		Log:       []api.LogEntry{{Message: "it failed"}},
	})

	basic, full := f.task("/tasks/"+id+"?view=BASIC"), f.task("/tasks/"+id+"?view=FULL")
	assert.Equal(t, []tes.Input{{Path: "/in"}}, basic.Inputs)
	assert.Equal(t, []tes.TaskLog{{Logs: []tes.ExecutorLog{{ExitCode: 2}}, Outputs: []tes.OutputFileLog{}}}, basic.Logs)
	assert.Equal(t, []tes.Input{{Path: "/in", Content: new("inline")}}, full.Inputs)
	assert.Equal(t, []tes.ExecutorLog{{ExitCode: 2, Stdout: "out\uFFFD", Stderr: "err"}}, full.Logs[0].Logs)
	assert.Equal(t, []string{"it failed"}, full.Logs[0].SystemLogs)
}

func TestARefusalNamesTheField(t *testing.T) {
	f := newFixture(t, Options{})
	strictParameters := `{"resources": {"backend_parameters": {"VmSize": "x"}, "backend_parameters_strict": true}, ` + hello[1:]
	for _, c := range []struct {
		field fault.Path
		reply response
	}{
		{"executors", f.post("/tasks", `{}`)},
		{"title", f.post("/tasks", `{"title": "x", `+hello[1:])},
		{"resources.disk_gb", f.post("/tasks", `{"resources": {"disk_gb": -1}, `+hello[1:])},
		{"resources.backend_parameters.VmSize", f.post("/tasks", strictParameters)},
		{"view", f.get("/tasks/x?view=ALL")},
		{"view", f.get("/tasks?view=ALL")},
		{"state", f.get("/tasks?state=DONE")},
		{"page_size", f.get("/tasks?page_size=many")},
		{"page_size", f.get("/tasks?page_size=2048&view=FULL")},
		{"page_token", f.get("/tasks?page_token=nonsense")},
		{"tag_value", f.get("/tasks?tag_value=x")},
		{"tag_key", f.get("/tasks?tag_key=k&tag_value=a&tag_key=k&tag_value=b")},
		{"", f.get("/tasks?name_prefix=%zz")},
		{"", f.post("/tasks", `{"executors": [`)},
	} {
		problem := decode[problemError](t, c.reply, http.StatusBadRequest)
		require.NotEmpty(t, problem.Faults)
		assert.Equal(t, c.field, problem.Faults[0].Path)
		assert.Contains(t, problem.Message, c.field)
	}
	assert.Zero(t, f.temporal.Calls("StartWorkflowExecution"))
}

func TestUnknownPathsTasksAndMethodsAreRefusedInJSON(t *testing.T) {
	f := newFixture(t, Options{})
	for _, path := range []string{"/", "/v1", "/v2/tasks", "/tasks/a/b", "/tasks/unknown", "/tasks/Not%20An%20ID?view=FULL"} {
		assert.NotEmpty(t, decode[problemError](t, f.get(path), http.StatusNotFound).Message)
	}
	assert.Equal(t, http.StatusNotFound, f.post("/tasks/unknown:cancel", "").status)

	refusal := f.send(t, http.MethodDelete, "/v1/tasks", "")
	assert.Equal(t, http.StatusMethodNotAllowed, refusal.status)
	assert.Equal(t, "GET, POST", refusal.header.Get("Allow"))
	assert.Equal(t, http.StatusMethodNotAllowed, f.get("/tasks/x:cancel").status)
}

func TestABodyOverTheLimitIsRefused(t *testing.T) {
	f := newFixture(t, Options{MaxBodyBytes: 100})
	refusal := f.post("/tasks", hello+strings.Repeat(" ", 100))
	assert.Contains(t, decode[problemError](t, refusal, http.StatusRequestEntityTooLarge).Message, "100 bytes")
}

func TestAdmitRefusesATaskBeforeAnythingStarts(t *testing.T) {
	f := newFixture(t, Options{Admit: func(task tes.Task) error {
		if task.Name == "" {
			return errors.New("internal detail")
		}
		return fault.List{{Path: "name", Message: "is not welcome"}}
	}})
	assert.Equal(t, "name: is not welcome", decode[problemError](t, f.post("/tasks", `{"name": "x", `+hello[1:]), http.StatusBadRequest).Message)
	assert.NotContains(t, decode[problemError](t, f.post("/tasks", hello), http.StatusInternalServerError).Message, "internal detail")
	assert.Zero(t, f.temporal.Calls("StartWorkflowExecution"))
}

func TestAnIdempotencyKeyReturnsTheSameTaskOrAConflict(t *testing.T) {
	f := newFixture(t, Options{})
	f = f.with("Idempotency-Key", f.run)
	id := f.create(hello)
	assert.Equal(t, id, f.create(hello))
	problem := decode[problemError](t, f.post("/tasks", `{"name": "other", `+hello[1:]), http.StatusConflict)
	assert.EqualValues(t, "Idempotency-Key", problem.Faults[0].Path)
}

func TestAnOutageOfTemporalAsksTheClientToRetry(t *testing.T) {
	f := newFixture(t, Options{})
	f.temporal.Fail(serviceerror.NewUnavailable("restarting"))
	for _, reply := range []response{f.post("/tasks", hello), f.get("/tasks"), f.get("/tasks/x")} {
		assert.Equal(t, http.StatusServiceUnavailable, reply.status)
		assert.NotEmpty(t, reply.header.Get("Retry-After"))
	}
}

func TestAWebPageOfAnotherOriginCannotRunATask(t *testing.T) {
	f := newFixture(t, Options{})
	assert.Equal(t, http.StatusForbidden, f.with("Origin", "https://example.org").post("/tasks", hello).status)
}

func TestServiceInfoNamesTheServiceItsStorageAndItsParameters(t *testing.T) {
	f := newFixture(t, Options{Storage: func(string) []string { return []string{"file:///data"} }})
	f.configure(storageconfig.Server{ServiceName: "Genomics"})
	for _, path := range []string{"/service-info", "/v1/service-info", "/ga4gh/tes/v1/service-info", "/tasks/service-info"} {
		info := decode[serviceInfo](t, f.get(path), http.StatusOK)
		assert.Equal(t, "Genomics", info.Name)
		assert.Equal(t, serviceType{Group: "org.ga4gh", Artifact: "tes", Version: "1.1.0"}, info.Type)
		assert.Equal(t, []string{"file:///data"}, info.Storage)
		assert.Equal(t, tes.Parameters(), info.BackendParameters)
	}
}
