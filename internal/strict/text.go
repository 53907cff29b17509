package strict

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Normalize returns a document as UTF-8 with no byte order mark and with "\n"
// at the ends of its lines. UTF-16 is known by its byte order mark.
func Normalize(data []byte) (string, error) {
	if len(data) > MaxBytes {
		return "", fmt.Errorf("the document is larger than the limit of %d bytes", MaxBytes)
	}
	valid, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	text, _, binary := strings.Cut(lineEnds.Replace(string(valid)), "\x00")
	if err != nil || binary {
		return "", fmt.Errorf("line %d: this is not UTF-8 text; save the file as UTF-8", 1+strings.Count(text, "\n"))
	}
	return text, nil
}
