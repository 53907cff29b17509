package process

import (
	"fmt"
	"os"
	"strings"
)

const tailLines = 20

// Tail returns the last lines of a log under a heading, for use in an error.
func Tail(path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		return fmt.Sprintf("The log cannot be read: %v", err)
	}
	lines := strings.Split(strings.TrimRight(string(content), "\n"), "\n")
	lines = lines[max(0, len(lines)-tailLines):]
	return fmt.Sprintf("The end of %s:\n    %s", path, strings.Join(lines, "\n    "))
}
