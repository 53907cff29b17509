package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
)

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version of this program", Args: takes(cobra.NoArgs)}
	format := BindFormat(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		build := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{api.Version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		return format.Print(cmd.OutOrStdout(), build, func(t *Table) { t.Row("stowage "+build.Version, build.Go, build.Platform) })
	}
	return cmd
}
