// Command lab-guest supervises the lab's storage host from inside it.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/stowage-dev/stowage/tests/lab/storagehost/guest"
)

func main() {
	if err := guest.Run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "lab-guest:", err)
		os.Exit(1)
	}
}
