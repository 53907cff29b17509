package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// confirm fails unless the user agrees to an action, on a terminal.
func confirm(cmd *cobra.Command, action string) error {
	in, isFile := cmd.InOrStdin().(*os.File)
	if !isFile || !term.IsTerminal(int(in.Fd())) {
		return misuse("this would %s, and there is no terminal to ask on; add --yes", action)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s? [y/N] ", action)
	answer, err := within(cmd.Context(), func() (string, error) { return bufio.NewReader(in).ReadString('\n') })
	if err != nil || !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errors.Join(errors.New("nothing was changed"), cmd.Context().Err())
	}
	return nil
}
