package server

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/starter"
)

// routeLogs returns the endpoints of a task's output, or nil.
func (t taskHandler) routeLogs(part string) map[string]endpoint {
	stream := func(name api.Stream) map[string]endpoint {
		return map[string]endpoint{http.MethodGet: t.stream(name), http.MethodHead: t.stream(name)}
	}
	return map[string]map[string]endpoint{
		"output":      {http.MethodPost: t.output},
		"logs/stdout": stream(api.Stdout),
		"logs/stderr": stream(api.Stderr),
	}[part]
}

func (t taskHandler) output(ctx context.Context, r request) (any, error) {
	if _, err := t.find(ctx, r, t.id); err != nil {
		return nil, err
	}
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	var cursor starter.LogCursor
	if err := json.Unmarshal(body, &cursor); err != nil {
		return nil, problemf(http.StatusBadRequest, "the body is not a position in the task's output: %.200v", err)
	}
	return t.client.ReadLogs(ctx, t.id, cursor)
}

// stream serves one stream of every executor and attempt as one file, or of those that the query names.
func (t taskHandler) stream(name api.Stream) endpoint {
	return func(ctx context.Context, r request) (any, error) {
		executor, err := readIndex(r, "executor")
		if err != nil {
			return nil, err
		}
		attempt, err := readIndex(r, "attempt")
		if err != nil {
			return nil, err
		}
		if _, err := t.find(ctx, r, t.id); err != nil {
			return nil, err
		}
		record, err := t.client.Get(ctx, t.id)
		if err != nil {
			return nil, err
		}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			files, err := t.client.OpenLogs(r.Context(), record)
			files = slices.DeleteFunc(files, func(f starter.LogFile) bool {
				return f.Stream != name || executor >= 0 && f.Executor != executor || attempt >= 0 && f.Attempt != attempt
			})
			if err == nil && len(files) == 0 && max(executor, attempt) >= 0 {
				err = problemf(http.StatusNotFound, "the task has not begun such an executor or attempt")
			}
			if err != nil {
				t.refuse(w, r, err)
				return
			}
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "no-store")
			http.ServeContent(steadyWriter{w}, r, "", time.Time{}, starter.JoinLogs(files))
		}), nil
	}
}

// readIndex returns -1 for a parameter that is not given.
func readIndex(r request, name string) (int, error) {
	if !r.URL.Query().Has(name) {
		return -1, nil
	}
	index, err := strconv.ParseUint(r.URL.Query().Get(name), 10, 31)
	if err != nil {
		return 0, problemf(http.StatusBadRequest, "%s: %.64q must be a number from 0", name, r.URL.Query().Get(name))
	}
	return int(index), nil
}

// steadyWriter lets a download go on for as long as its reader keeps taking it.
type steadyWriter struct{ http.ResponseWriter }

func (w steadyWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(replyTimeout)) // Without it, the server's own deadline holds.
	return w.ResponseWriter.Write(data)
}
