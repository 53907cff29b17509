package strict

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Normalize returns a document as UTF-8 with no byte order mark and with "\n"
// at the ends of its lines.
func Normalize(data []byte) (string, error) {
	if len(data) > MaxBytes {
		return "", fmt.Errorf("the document is larger than the limit of %d bytes", MaxBytes)
	}
	if order, ok := utf16Order(data); ok {
		var err error
		if data, err = unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err != nil {
			return "", fmt.Errorf("read UTF-16: %w", err)
		}
	}
	text := lineEnds.Replace(strings.TrimLeft(string(data), "\uFEFF"))
	for i, r := range text {
		if r == 0 || (r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD")) {
			return "", onLine(1+strings.Count(text[:i], "\n"), errors.New("this is not UTF-8 text; save the file as UTF-8"))
		}
	}
	return text, nil
}

// utf16Order knows UTF-16 by its byte order mark, or by the zero half of its
// first character, which in any document is ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
		return unicode.BigEndian, false
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}) || data[1] == 0:
		return unicode.LittleEndian, true
	default:
		return unicode.BigEndian, bytes.HasPrefix(data, []byte{0xFE, 0xFF}) || data[0] == 0
	}
}
