package workers

import (
	"context"
	"log/slog"
	"strings"

	"github.com/go-logr/logr"

	"github.com/stowage-dev/stowage/api"
)

// controllerRuntimeLog keeps controller-runtime's errors, and lowers its
// reports of each start and stop from info to debug.
func controllerRuntimeLog(logger *slog.Logger) logr.Logger {
	lowered := logr.ToSlogHandler(logr.FromSlogHandler(logger.Handler()).V(int(slog.LevelInfo - slog.LevelDebug)))
	// The struct stops logr from turning the handler back into a V level, which SetLogger would drop.
	return logr.FromSlogHandler(struct{ slog.Handler }{lowered})
}

// racedSignal is Temporal's answer to a workflow that ends just as a wake
// arrives. The workflow then ends again, so nothing has gone wrong.
const racedSignal = "UnhandledCommand"

// sdkLog puts the lines of Temporal's SDK, and so of workflows and activities,
// in Stowage's terms: a line about a task has its ID under "task".
type sdkLog struct{ slog.Handler }

func (h sdkLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	var kept []slog.Attr
	for _, attr := range attrs {
		kept = append(kept, restate(attr))
	}
	return sdkLog{h.Handler.WithAttrs(kept)}
}

func (h sdkLog) WithGroup(name string) slog.Handler { return sdkLog{h.Handler.WithGroup(name)} }

func (h sdkLog) Handle(ctx context.Context, record slog.Record) error {
	restated := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range record.Attrs {
		restated.AddAttrs(restate(attr))
		if attr.Key == "Error" && attr.Value.String() == racedSignal {
			restated.Level = slog.LevelDebug
		}
	}
	if !h.Enabled(ctx, restated.Level) {
		return nil
	}
	return h.Handler.Handle(ctx, restated)
}

// restate returns the zero Attr, which handlers skip, for what is the same on every line.
func restate(attr slog.Attr) slog.Attr {
	switch attr.Key {
	case "Namespace", "WorkerID", "BuildID":
		return slog.Attr{}
	case "Error":
		attr.Key = "error"
	case "WorkflowID":
		id := api.TaskID(strings.TrimPrefix(attr.Value.String(), api.TaskID("").ReleaseID()))
		if id.Validate() == nil {
			return slog.String("task", string(id))
		}
	}
	return attr
}
