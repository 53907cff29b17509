package protocol

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/stowage-dev/stowage/api/tes"
)

// This file reads the URLs that engines write for S3 objects. A URL only selects an
// endpoint. Requests go to that endpoint's own address, so no URL can draw its credentials elsewhere.

// amazonHost matches Amazon's general endpoints, with the bucket in front of them if there is one.
var amazonHost = regexp.MustCompile(`^(?:(.+)\.)?s3(?:\.dualstack)?(?:[.-][a-z]{2}(?:-[a-z]+)+-\d+)?\.amazonaws\.com(?:\.cn)?:(?:80|443)$`)

// Server returns the endpoint's HOST:PORT.
func (e S3Endpoint) Server() string {
	address, err := url.Parse(e.URL)
	if err != nil {
		return ""
	}
	return serverOf(address)
}

func serverOf(address *url.URL) string {
	usual := map[string]string{"http": "80", "https": "443"}
	return strings.ToLower(net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), usual[address.Scheme])))
}

// AsS3 returns the s3:// URL of an object that is named by an HTTP URL, if an
// endpoint allows the access. It returns any other URL as it is, such as a signed one.
func (t Transfers) AsS3(raw string, access Access) string {
	address, err := url.Parse(raw)
	if err != nil || address.Scheme != string(tes.SchemeHTTP) && address.Scheme != string(tes.SchemeHTTPS) ||
		address.User != nil || strings.ContainsAny(raw, "?#") {
		return raw
	}
	for _, reading := range t.readings(serverOf(address), strings.TrimPrefix(address.Path, "/")) {
		if object, err := tes.ParseLocation(reading); err == nil && t.Endpoint(object, access) >= 0 {
			return reading
		}
	}
	return raw
}

// readings returns the s3:// URLs for which a path on a server may stand.
func (t Transfers) readings(server, path string) (urls []string) {
	// An engine that is given s3://BUCKET/KEY may write this, whichever server has the bucket.
	if amazon := amazonHost.FindStringSubmatch(server); amazon != nil {
		return []string{"s3://" + strings.TrimPrefix(amazon[1]+"/"+path, "/")}
	}
	for _, e := range t.S3 {
		if own := e.Server(); server == own {
			urls = append(urls, "s3://"+own+"/"+path)
		} else if bucket, below := strings.CutSuffix(server, "."+own); below {
			urls = append(urls, "s3://"+own+"/"+bucket+"/"+path)
		}
	}
	return urls
}

// Destination returns the URL at which an output is stored, to be taken as written.
func (t Transfers) Destination(out tes.Output) string { return t.AsS3(out.Destination(), Write) }
