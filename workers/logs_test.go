package workers

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
)

func TestALineAboutATaskHasItsIDUnderAPlainKey(t *testing.T) {
	for workflowID, want := range map[string]string{
		"t1":                         "task=t1",
		"release/t1":                 "task=t1",
		"config/ABC":                 "WorkflowID=config/ABC",
		"sweep-2026-01-02T03:04:05Z": "WorkflowID=sweep-2026-01-02T03:04:05Z",
	} {
		var lines strings.Builder
		logger := slog.New(sdkLog{slog.NewTextHandler(&lines, nil)})
		logger.With("Namespace", "default", "WorkflowID", workflowID).Info("bound")
		logger.Info("given", "WorkflowID", workflowID)

		assert.Contains(t, lines.String(), "msg=bound "+want+"\n")
		assert.Contains(t, lines.String(), "msg=given "+want+"\n")
	}
}

func TestOnlyControllerRuntimesErrorsAreLoggedAboveDebug(t *testing.T) {
	var lines strings.Builder
	var level slog.LevelVar
	// SetLogger keeps only the sink.
	sink := controllerRuntimeLog(slog.New(slog.NewTextHandler(&lines, &slog.HandlerOptions{Level: &level}))).GetSink()
	logger := logr.New(sink).WithName("certwatcher").WithValues("cert", "tls.crt")

	logger.Info("starting")
	assert.Empty(t, lines.String())
	logger.Error(errors.New("outage"), "failed")
	assert.Regexp(t, "level=ERROR msg=failed cert=tls.crt .*outage", lines.String())
	level.Set(slog.LevelDebug)
	logger.Info("starting")
	assert.Contains(t, lines.String(), "level=DEBUG msg=starting")
}

func TestAWakeThatRacesATasksEndIsNoNews(t *testing.T) {
	var lines strings.Builder
	logger := slog.New(sdkLog{slog.NewTextHandler(&lines, nil)})
	logger.Info("failed", "Error", errors.New(racedSignal))
	assert.Empty(t, lines.String())
	logger.Info("failed", "Error", errors.New("outage"))
	assert.Contains(t, lines.String(), "error=outage")
}
