package protocol

import (
	"math"
	"slices"
	"strings"

	"github.com/stowage-dev/stowage/api/tes"
)

// Access is what is done to an object.
type Access string

// The kinds of Access.
const (
	Read  Access = "read"
	Write Access = "write"
)

// Endpoint returns the index in t.S3 of the endpoint that allows an access to an object, or -1.
// If any endpoint names the bucket, no other is used. Of several, the first with
// the shortest prefix is used, so that every key below this one gets the same.
func (t Transfers) Endpoint(object tes.Location, access Access) int {
	bucket, key := object.Host, object.Path
	if !slices.ContainsFunc(t.S3, func(e S3Endpoint) bool { return e.Bucket == bucket }) {
		bucket = ""
	}
	best, shortest := -1, math.MaxInt
	for i, e := range t.S3 {
		if e.Bucket != bucket || e.ReadOnly && access == Write || object.Server != "" && object.Server != e.Server() {
			continue
		}
		if len(e.Prefixes) == 0 {
			return i
		}
		for _, prefix := range e.Prefixes {
			if strings.HasPrefix(key+"/", prefix+"/") && len(prefix) < shortest {
				best, shortest = i, len(prefix)
			}
		}
	}
	return best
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
