// Command stowage-step runs one step of a task inside its Pod. Stowage starts
// it; see package protocol for how the two talk.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/stowage-dev/stowage/internal/runner"
)

func main() {
	// The handler stays until exit, so that a second signal cannot cut the report short.
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	os.Exit(runner.Main(ctx, os.Args[1:], os.Stdout))
}
