package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// tesServer is any TES server, Stowage's or a peer's.
type tesServer struct {
	url, image, outputs string
	// poll is the pause between two reads of a task's state.
	poll time.Duration
}

func (s tesServer) call(ctx context.Context, method, path string, body io.Reader) (tes.Task, error) {
	var task tes.Task
	request, err := http.NewRequestWithContext(ctx, method, s.url+"/v1/tasks"+path, body)
	if err != nil {
		return task, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return task, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return task, fmt.Errorf("%s %s: %s: %s", method, request.URL, response.Status, text)
	}
	return task, json.NewDecoder(response.Body).Decode(&task)
}

func copyTask(image, outputs string) tes.Task {
	return tes.Task{
		Inputs:    []tes.Input{{Path: "/in/a", Content: new("hello\n")}},
		Executors: []tes.Executor{{Image: image, Command: []string{"cp", "/in/a", "/out/b"}}},
		Outputs:   []tes.Output{{Path: "/out/b", URL: "file://" + outputs + "/" + harness.Name("out")}},
	}
}

// run returns when the client sees COMPLETE.
func (s tesServer) run(ctx context.Context) error {
	body, err := json.Marshal(copyTask(s.image, s.outputs))
	if err != nil {
		return err
	}
	task, err := s.call(ctx, http.MethodPost, "", bytes.NewReader(body))
	for id := task.ID; err == nil && !task.State.Final(); {
		time.Sleep(s.poll)
		task, err = s.call(ctx, http.MethodGet, "/"+id, nil)
	}
	if err == nil && task.State != tes.Complete {
		return fmt.Errorf("task %s ended in %s", task.ID, task.State)
	}
	return err
}
