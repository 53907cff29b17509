package strict

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns ` (did you mean "x"?)` for the known name that name most
// likely stands for, or "" when none is close.
func Suggest(name string, known []string) string {
	const longestName, shortestAbbreviation, mostEdits = 200, 3, 4
	if len(name) > longestName {
		return ""
	}
	name = Fold(name)
	// Swapping two letters takes two edits, and even a short name allows that.
	best, fewest := "", min(max(2, len(name)/3), len(name)-1, mostEdits)+1
	for _, candidate := range known {
		if edits := levenshtein.ComputeDistance(name, Fold(candidate)); edits < fewest {
			best, fewest = candidate, edits
		}
	}
	for _, candidate := range known {
		folded := Fold(candidate)
		if best == "" && min(len(name), len(folded)) >= shortestAbbreviation &&
			(strings.HasPrefix(folded, name) || strings.HasSuffix(folded, name) || strings.HasPrefix(name, folded)) {
			best = candidate
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", best)
}
