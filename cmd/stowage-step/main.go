// Command stowage-step runs one step of a task inside its Pod. Stowage starts
// it; see package protocol for how the two talk.
package main

import (
	"os"

	"github.com/stowage-dev/stowage/internal/runner"
)

func main() { os.Exit(runner.Run(nil)) }
