package tes

import (
	"net/url"
	"slices"
	"strings"
)

// Some clients percent-encode a file:// URL and most do not, and a file's name
// may hold a percent sign. So an input is decoded only if no file has its
// literal name, and an output only if its path shows the encoding.

// Decoded returns a file:// URL without its percent-encoding, and whether it has any.
func Decoded(raw string) (string, bool) {
	decoded, err := url.PathUnescape(raw)
	if err != nil || decoded == raw || !strings.HasPrefix(strings.ToLower(raw), string(SchemeFile)+":") {
		return raw, false
	}
	if _, err := ParseLocation(decoded); err != nil {
		return raw, false
	}
	return decoded, true
}

// Destination returns the URL at which the output is stored, to be taken as
// written. It is decoded if URL has, in encoded form, one of the names in Path.
func (out Output) Destination() string {
	decoded, encoded := Decoded(out.URL)
	names := strings.Split(out.Path, "/")
	if encoded && slices.ContainsFunc(strings.Split(out.URL, "/"), func(part string) bool {
		name, _ := url.PathUnescape(part) // The whole URL has been decoded.
		return slices.Contains(names, name) && !slices.Contains(names, part)
	}) {
		return decoded
	}
	return out.URL
}
