package strict

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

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
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", fmt.Errorf("read the document's text: %w", err)
	}
	text := lineEnds.Replace(string(data))
	for i, r := range text {
		if r == 0 || (r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD")) {
			return "", onLine(1+strings.Count(text[:i], "\n"), errors.New("this is not UTF-8 text; save the file as UTF-8"))
		}
	}
	return text, nil
}
