package protocol

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABucketGoesToItsOwnEndpointThenAGeneralOneThenTheFirst(t *testing.T) {
	transfers := Transfers{S3: []S3Endpoint{{Bucket: "a"}, {}, {Bucket: "b"}}}
	assert.Equal(t, 2, transfers.Endpoint("b"))
	assert.Equal(t, 1, transfers.Endpoint("c"))
	assert.Equal(t, 0, Transfers{S3: transfers.S3[:1]}.Endpoint("c"))
	assert.Equal(t, -1, Transfers{}.Endpoint("c"))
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
