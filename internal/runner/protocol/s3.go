package protocol

import (
	"slices"
	"strings"
)

// Endpoint returns the index in t.S3 of the endpoint for a bucket: the first
// that names it, else the first that names none, else the first. It returns
// -1 when there is no endpoint.
func (t Transfers) Endpoint(bucket string) int {
	for _, name := range []string{bucket, ""} {
		if i := slices.IndexFunc(t.S3, func(e S3Endpoint) bool { return e.Bucket == name }); i >= 0 {
			return i
		}
	}
	return min(0, len(t.S3)-1)
}

// Rel returns the path of a key below the route's mount ("." for the mount
// itself), and whether the route serves the key. Prefix matches whole
// components, and a nil route serves nothing.
func (r *Route) Rel(key string) (string, bool) {
	key = strings.TrimSuffix(key, "/")
	switch {
	case r == nil:
		return "", false
	case key == r.Prefix:
		return ".", true
	case r.Prefix == "":
		return key, true
	}
	return strings.CutPrefix(key, r.Prefix+"/")
}
