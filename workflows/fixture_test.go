package workflows

import (
	"log/slog"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
)

// newEnvironment does not take a busy machine for a workflow that hangs.
func newEnvironment() *testsuite.TestWorkflowEnvironment {
	return newMeasuredEnvironment(client.MetricsNopHandler)
}

func newMeasuredEnvironment(metrics client.MetricsHandler) *testsuite.TestWorkflowEnvironment {
	const patience = 5 * time.Minute
	var suite testsuite.WorkflowTestSuite
	suite.SetMetricsHandler(metrics)
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	return suite.NewTestWorkflowEnvironment().SetTestTimeout(patience).SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: patience})
}
