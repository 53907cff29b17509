// Command lab-guest supervises one of the lab's virtual machines, which its argument names, from inside it.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/storagehost/guest"
)

func main() {
	if err := guest.Run(context.Background(), layout.Machine(os.Args[len(os.Args)-1])); err != nil {
		fmt.Fprintln(os.Stderr, "lab-guest:", err)
		os.Exit(1)
	}
}
