package protocol

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/stowage-dev/stowage/api/tes"
)

func TestABucketGoesToItsOwnEndpointOrAGeneralOneAndNeverToAnothers(t *testing.T) {
	transfers := Transfers{Endpoints: []Endpoint{{Bucket: "a"}, {}, {Bucket: "b", ReadOnly: true}}}
	assert.Equal(t, 2, transfers.Select(tes.Location{Scheme: tes.SchemeS3, Host: "b", Path: "key"}, Read))
	assert.Equal(t, -1, transfers.Select(tes.Location{Scheme: tes.SchemeS3, Host: "b", Path: "key"}, Write))
	assert.Equal(t, 1, transfers.Select(tes.Location{Scheme: tes.SchemeS3, Host: "c", Path: "key"}, Write))
	assert.Equal(t, -1, Transfers{Endpoints: transfers.Endpoints[:1]}.Select(tes.Location{Scheme: tes.SchemeS3, Host: "c", Path: "key"}, Read))
}

func TestAnEndpointServesOnlyItsFoldersAndEveryKeyBelowAnAllowedOne(t *testing.T) {
	parts := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "ab", "b"}), 1, 3)
	keys := rapid.Map(parts, func(parts []string) string { return strings.Join(parts, "/") })
	rapid.Check(t, func(t *rapid.T) {
		var transfers Transfers
		for _, prefixes := range rapid.SliceOfN(rapid.SliceOfN(keys, 0, 2), 1, 3).Draw(t, "prefixes") {
			transfers.Endpoints = append(transfers.Endpoints, Endpoint{Bucket: "b", Prefixes: prefixes, ReadOnly: rapid.Bool().Draw(t, "readOnly")})
		}
		key := keys.Draw(t, "key")
		allows := func(e Endpoint) bool {
			holds := func(prefix string) bool { _, below := (&Route{Prefix: prefix}).Rel(key); return below }
			return !e.ReadOnly && (len(e.Prefixes) == 0 || slices.ContainsFunc(e.Prefixes, holds))
		}

		chosen := transfers.Select(tes.Location{Scheme: tes.SchemeS3, Host: "b", Path: key}, Write)

		require.Equal(t, slices.ContainsFunc(transfers.Endpoints, allows), chosen >= 0)
		if chosen >= 0 {
			assert.True(t, allows(transfers.Endpoints[chosen]))
			assert.Equal(t, chosen, transfers.Select(tes.Location{Scheme: tes.SchemeS3, Host: "b", Path: key + "/" + keys.Draw(t, "below")}, Write))
		}
	})
}

func TestARoutesPrefixMatchesWholeComponents(t *testing.T) {
	route := &Route{Prefix: "ref/hg38"}
	for key, want := range map[string]string{"ref/hg38": ".", "ref/hg38/": ".", "ref/hg38/a/b": "a/b", "ref/hg380": "", "ref": ""} {
		rel, serves := route.Rel(key)
		if assert.Equal(t, want != "", serves, key); serves {
			assert.Equal(t, want, rel)
		}
	}
	_, serves := (*Route)(nil).Rel("key")
	assert.False(t, serves)
}
