package cli

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/storageconfig/funnel"
)

func configCommand() *cobra.Command {
	return group("config", "Check, migrate and show the configuration", validateCommand(), migrateCommand(), showCommand())
}

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a storage document, or a ConfigMap's manifest",
		Long: `List every fault of a storage document, or of the manifest of stowage-configs or
stowage-defaults. It needs no cluster. FILE may be - for standard input.`,
		Args: takes(cobra.ExactArgs(1)),
	}
	format := BindFormat(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		data, err := readFile(cmd, args[0])
		if err != nil {
			return err
		}
		name := fileLabel(args[0])
		faults, _ := errors.AsType[fault.List](config.ValidateFile(data))
		verdict := struct {
			Valid  bool       `json:"valid"`
			Faults fault.List `json:"faults,omitempty"`
		}{len(faults) == 0, faults}
		err = format.Print(cmd.OutOrStdout(), verdict, func(t *Table) {
			if verdict.Valid {
				t.Row(name + " is valid")
			}
		})
		if !verdict.Valid {
			return fmt.Errorf("%s is not valid:\n%w", name, faults)
		}
		return err
	}
	return cmd
}

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate FILE",
		Short: "Rewrite Funnel's PVCMode settings as Kubernetes.Storage",
		Long: `Print a storage document with PVCMode and its companion keys rewritten as
Kubernetes.Storage. Comments and other keys are kept. What to check, and what is
still wrong, goes to standard error. FILE may be - for standard input.`,
		Args: takes(cobra.ExactArgs(1)),
	}
	inPlace := cmd.Flags().BoolP("write", "w", false, "replace FILE instead of printing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := args[0]
		if *inPlace && name == stdinName {
			return misuse("--write needs a file, not standard input")
		}
		data, err := readFile(cmd, name)
		if err != nil {
			return err
		}
		migrated, notes, err := funnel.Migrate(data)
		if err != nil {
			return fmt.Errorf("%s cannot be migrated:\n%w", fileLabel(name), err)
		}
		changed := !bytes.Equal(migrated, data)
		switch {
		case !*inPlace:
			_, err = cmd.OutOrStdout().Write(migrated)
		case changed:
			err = replaceFile(name, migrated)
		}
		if err != nil {
			return err
		}
		if !changed {
			notes = append(notes, "there is nothing to migrate")
		}
		for _, note := range notes {
			say(cmd, "note: %s", note)
		}
		remaining, _ := errors.AsType[fault.List](config.ValidateFile(migrated))
		for _, f := range remaining {
			say(cmd, "still to mend: %s", f)
		}
		return nil
	}
	return cmd
}
