package protocol

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/stowage-dev/stowage/api/tes"
)

var threeServers = Transfers{Endpoints: []Endpoint{
	{URL: "https://first.test", AmazonURLs: true}, {URL: "http://Second.test:9000"}, {URL: "https://s3.amazonaws.com", Bucket: "my.data", ReadOnly: true},
}}

func TestEachFormOfAnS3URLSelectsItsEntry(t *testing.T) {
	for raw, want := range map[string]int{
		"s3://b/a b":                                           0,
		"s3://second.test:9000/b/a b":                          1,
		"https://b.s3.eu-west-1.amazonaws.com/a%20b":           0,
		"https://b.s3-us-gov-west-1.amazonaws.com/a%20b":       0,
		"https://s3.dualstack.us-east-1.amazonaws.com/b/a%20b": 0,
		"HTTPS://FIRST.test:443/b/a%20b":                       0,
		"http://second.test:9000/b/a%20b":                      1,
		"http://b.second.test:9000/a%20b":                      1,
		"https://my.data.s3.amazonaws.com/a%20b":               2,
		"https://s3.cn-north-1.amazonaws.com.cn/my.data/a%20b": 2,
	} {
		object, err := tes.ParseLocation(threeServers.AsObject(raw, Read))
		require.NoError(t, err, raw)
		assert.Equal(t, tes.SchemeS3, object.Scheme, raw)
		assert.Equal(t, "a b", object.Path, raw)
		assert.Equal(t, want, threeServers.Select(object, Read), raw)
	}
}

func TestAmazonsURLReachesAnotherServerOnlyIfItsEntrySaysSo(t *testing.T) {
	const raw = "https://b.s3.us-east-1.amazonaws.com/a"
	own := Endpoint{URL: "https://own.test"}
	for name, c := range map[string]struct {
		endpoints []Endpoint
		want      int
	}{
		"a server for any bucket":   {[]Endpoint{own}, -1},
		"one that names the bucket": {[]Endpoint{own, {URL: own.URL, Bucket: "b"}}, 1},
		"one that asks for them":    {[]Endpoint{own, {URL: "https://other.test", AmazonURLs: true}}, 1},
		"Amazon's, listed later":    {[]Endpoint{own, {URL: "https://s3.eu-west-1.amazonaws.com"}}, 1},
		"a private link to Amazon":  {[]Endpoint{{URL: "https://bucket.vpce-1.s3.us-east-1.vpce.amazonaws.com"}}, 0},
	} {
		for _, access := range []Access{Read, Write} {
			transfers := Transfers{Endpoints: c.endpoints}
			object, err := tes.ParseLocation(transfers.AsObject(raw, access))
			require.NoError(t, err, name)
			assert.Equal(t, c.want, transfers.Select(object, access), name)
			assert.Equal(t, c.want < 0, object.Scheme == tes.SchemeHTTPS, name)
		}
	}
}

func TestAnyOtherURLStaysAsItIs(t *testing.T) {
	for _, raw := range []string{
		"https://first.test/b/a?X-Amz-Signature=1", "https://user@first.test/b/a", "https://first.test/b/a#part", "https://first.test/",
		"https://first.test:8443/b/a", "https://notfirst.test/b/a", "https://first.test.example.test/b/a", "https://first.test/b/%2e%2e/a",
		"https://b.s3.amazonaws.com.example.test/a", "https://b.s3-website-us-east-1.amazonaws.com/a", "/b/a",
		// Its entry is read-only, and no other may serve its bucket.
		"https://my.data.s3.amazonaws.com/a", "https://first.test/my.data/a",
	} {
		assert.Equal(t, raw, threeServers.AsObject(raw, Write))
	}
	assert.Equal(t, -1, threeServers.Select(tes.Location{Server: "other.test:443", Host: "b"}, Read))
}

func TestAKeyComesBackFromItsHTTPSForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := strings.Join(rapid.SliceOfN(rapid.StringMatching(`[a+%?# é:@][a+%?#. 2F]{0,4}`), 1, 3).Draw(t, "parts"), "/")
		raw := url.URL{Scheme: "https", Host: "b.s3.us-east-1.amazonaws.com", Path: "/" + key}

		assert.Equal(t, "s3://b/"+key, threeServers.AsObject(raw.String(), Write))
	})
}
