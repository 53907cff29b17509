package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/strict"
)

const stdinName = "-"

// readFile stops just past the size that the parser refuses, so that an
// endless input is no worse than a large one.
func readFile(cmd *cobra.Command, name string) ([]byte, error) {
	source := cmd.InOrStdin()
	if name != stdinName {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	return within(cmd.Context(), func() ([]byte, error) { return io.ReadAll(io.LimitReader(source, strict.MaxBytes+1)) })
}

func readTask(cmd *cobra.Command, name string) (tes.Task, error) {
	data, err := readFile(cmd, name)
	if err != nil {
		return tes.Task{}, err
	}
	task, err := strict.Task(data)
	if err != nil {
		return tes.Task{}, fmt.Errorf("%s is not a valid task:\n%w", fileLabel(name), err)
	}
	return task, nil
}

func fileLabel(name string) string {
	if name == stdinName {
		return "standard input"
	}
	return name
}

// replaceFile swaps in the new content whole, so that a failure leaves the old.
func replaceFile(name string, content []byte) error {
	name, err := filepath.EvalSymlinks(name)
	if err != nil {
		return err
	}
	return renameio.WriteFile(name, content, 0o600, renameio.WithExistingPermissions())
}
