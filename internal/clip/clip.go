// Package clip fits messages into the space that an API or a history has for them.
package clip

import "strings"

const ellipsis = "…"

// To returns at most limit bytes of a message, and marks a cut with an
// ellipsis. It never splits a character. The limit must have room for the mark.
func To(message string, limit int) string {
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit-len(ellipsis)], "") + ellipsis
}
