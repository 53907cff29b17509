package server

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/stowage-dev/stowage/api"
)

// routeLogs returns the endpoints of a task's output, or nil.
func (t taskHandler) routeLogs(part string) map[string]endpoint {
	return map[string]map[string]endpoint{"output": {http.MethodPost: t.output}}[part]
}

func (t taskHandler) output(ctx context.Context, r request) (any, error) {
	if _, err := t.find(ctx, r, t.id); err != nil {
		return nil, err
	}
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	var wanted api.OutputRequest
	if err := json.Unmarshal(body, &wanted); err != nil {
		return nil, problemf(http.StatusBadRequest, "the body is not a request for output: %.200v", err)
	}
	// Each Pod of a task is named after it.
	if !strings.HasPrefix(wanted.Container.Pod, string(t.id)+"-") {
		return nil, problemf(http.StatusForbidden, "the Pod %.100q is not one of this task's", wanted.Container.Pod)
	}
	return t.client.ReadOutput(ctx, t.id, wanted)
}
