// Command stowage-cloud is stowage-step for a worker that needs Google Cloud Storage or Azure.
// Their clients are large, and every task copies stowage-step and starts it several times.
package main

import (
	"os"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
	"github.com/stowage-dev/stowage/internal/runner/transfer/azure"
	"github.com/stowage-dev/stowage/internal/runner/transfer/gcs"
)

func main() {
	os.Exit(runner.Run(map[tes.Scheme]transfer.Connect{tes.SchemeGCS: gcs.Connect, tes.SchemeAzure: azure.Connect}))
}
