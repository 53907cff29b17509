// Package workflowenv gives the unit tests of workflows Temporal's test environment.
package workflowenv

import (
	"log/slog"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
)

// New does not take a busy machine for a workflow that hangs.
func New() *testsuite.TestWorkflowEnvironment {
	return Measured(client.MetricsNopHandler)
}

// Measured is New with a handler for the metrics.
func Measured(metrics client.MetricsHandler) *testsuite.TestWorkflowEnvironment {
	const patience = 5 * time.Minute
	var suite testsuite.WorkflowTestSuite
	suite.SetMetricsHandler(metrics)
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	return suite.NewTestWorkflowEnvironment().SetTestTimeout(patience).SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: patience})
}
