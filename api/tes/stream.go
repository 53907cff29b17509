package tes

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"
)

// Bytes is program output, which need not be text. In JSON it is a string
// where that is exact and compact, and {"base64": "..."} otherwise.
type Bytes []byte

type encodedBytes struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler. The result is at most one and a half
// times as long as b, plus 17 bytes.
func (b Bytes) MarshalJSON() ([]byte, error) {
	if utf8.Valid(b) {
		if text, err := json.Marshal(string(b)); err == nil && len(text) <= len(b)*3/2+16 {
			return text, nil
		}
	}
	return json.Marshal(encodedBytes{Base64: b})
}

// UnmarshalJSON implements json.Unmarshaler.
func (b *Bytes) UnmarshalJSON(data []byte) error {
	var encoded encodedBytes
	var err error
	if bytes.HasPrefix(data, []byte(`"`)) {
		var text string
		err = json.Unmarshal(data, &text)
		encoded.Base64 = []byte(text)
	} else {
		err = json.Unmarshal(data, &encoded)
	}
	if err != nil {
		return fmt.Errorf("decode program output: %w", err)
	}
	*b = encoded.Base64
	return nil
}

// Excerpt is a stretch of an executor's stdout or stderr.
type Excerpt struct {
	// Offset is the number of bytes that the stream held before Data.
	Offset int64 `json:"offset,omitempty"`
	Data   Bytes `json:"data,omitempty"`
}

// End returns the offset just past the excerpt.
func (e Excerpt) End() int64 { return e.Offset + int64(len(e.Data)) }

// Text returns the excerpt with U+FFFD in place of bytes that are not UTF-8.
func (e Excerpt) Text() string { return string(bytes.ToValidUTF8(e.Data, []byte("\uFFFD"))) }
