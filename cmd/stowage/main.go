// Command stowage runs batch tasks on Kubernetes, and is every service that does so.
package main

import (
	"os"

	"github.com/stowage-dev/stowage/starter/cli"
)

func main() {
	root := cli.Root()
	root.AddCommand(workerCommand(), serverCommand(), webhookCommand(), devCommand(), doctorCommand())
	os.Exit(cli.Execute(root))
}
