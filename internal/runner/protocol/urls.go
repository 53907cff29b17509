package protocol

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/stowage-dev/stowage/api/tes"
)

// This file reads the URLs that engines write for objects in buckets. A URL only selects an
// endpoint. Requests go to that endpoint's own address, so no URL can draw its credentials elsewhere.

// These match the clouds' general endpoints, with the bucket or the account in front if there is one.
var (
	amazonHost = regexp.MustCompile(`^(?:(.+)\.)?s3(?:\.dualstack)?(?:[.-][a-z]{2}(?:-[a-z]+)+-\d+)?\.amazonaws\.com(?:\.cn)?:(?:80|443)$`)
	googleHost = regexp.MustCompile(`^(?:(.+)\.)?storage\.(?:googleapis|cloud\.google)\.com:(?:80|443)$`)
	azureHost  = regexp.MustCompile(`^([a-z0-9]+)\.blob\.core\.windows\.net:(?:80|443)$`)
)

// Server returns the endpoint's HOST:PORT.
func (e Endpoint) Server() string {
	address, err := url.Parse(e.URL)
	if err != nil {
		return ""
	}
	return serverOf(address)
}

// OfACloud reports whether the endpoint is Amazon's, Google's or Microsoft's own.
func (e Endpoint) OfACloud() bool {
	return amazonHost.MatchString(e.Server()) || googleHost.MatchString(e.Server()) || azureHost.MatchString(e.Server())
}

func serverOf(address *url.URL) string {
	usual := map[string]string{"http": "80", "https": "443"}
	return strings.ToLower(net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), usual[address.Scheme])))
}

// AsObject returns the store's own URL of an object that is named by an HTTP URL, if an
// endpoint allows the access. It returns any other URL as it is, such as a signed one.
func (t Transfers) AsObject(raw string, access Access) string {
	address, err := url.Parse(raw)
	if err != nil || address.Scheme != string(tes.SchemeHTTP) && address.Scheme != string(tes.SchemeHTTPS) ||
		address.User != nil || strings.ContainsAny(raw, "?#") {
		return raw
	}
	ofAmazon := amazonHost.MatchString(serverOf(address))
	for _, reading := range t.readings(serverOf(address), strings.TrimPrefix(address.Path, "/")) {
		object, err := tes.ParseLocation(reading)
		if i := t.Select(object, access); err == nil && i >= 0 && (!ofAmazon || t.Endpoints[i].servesAmazonURLs()) {
			return reading
		}
	}
	return raw
}

// servesAmazonURLs is false for a server that may only happen to have a bucket with the name of one at Amazon.
func (e Endpoint) servesAmazonURLs() bool {
	host, _, _ := net.SplitHostPort(e.Server())
	return e.AmazonURLs || e.Bucket != "" || strings.HasSuffix(strings.TrimSuffix(host, ".cn"), ".amazonaws.com")
}

// readings returns the URLs of the objects for which a path on a server may stand.
func (t Transfers) readings(server, key string) (urls []string) {
	// An engine that is given s3://BUCKET/KEY, or the like, may write one of these, whichever server has the bucket.
	for scheme, host := range map[tes.Scheme]*regexp.Regexp{tes.SchemeS3: amazonHost, tes.SchemeGCS: googleHost, tes.SchemeAzure: azureHost} {
		if match := host.FindStringSubmatch(server); match != nil {
			urls = append(urls, string(scheme)+"://"+strings.TrimPrefix(match[1]+"/"+key, "/"))
		}
	}
	for _, e := range t.Endpoints {
		address, err := url.Parse(e.URL)
		if err != nil || !e.Scheme().HasBuckets() {
			continue
		}
		own := serverOf(address)
		root := string(e.Scheme()) + "://" + path.Join(own, e.Account) + "/"
		if rest, below := strings.CutPrefix("/"+key, strings.TrimSuffix(address.Path, "/")+"/"); below && server == own {
			urls = append(urls, root+rest)
		} else if bucket, below := strings.CutSuffix(server, "."+own); below && e.Account == "" {
			urls = append(urls, root+bucket+"/"+key)
		} else if match := amazonHost.FindStringSubmatch(server); match != nil && e.Scheme() == tes.SchemeS3 {
			// The entry that serves s3://BUCKET/KEY may not serve this form.
			urls = append(urls, root+strings.TrimPrefix(match[1]+"/"+key, "/"))
		}
	}
	return urls
}

// Destination returns the URL at which an output is stored, to be taken as written.
func (t Transfers) Destination(out tes.Output) string { return t.AsObject(out.Destination(), Write) }
