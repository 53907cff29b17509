package storageconfig

import (
	"io/fs"
	"regexp"
	"strings"

	"github.com/stowage-dev/stowage/api/fault"
)

var (
	azureAccount = regexp.MustCompile(`^[a-z0-9]{3,24}$`)
	serverName   = regexp.MustCompile(`^[\w.-]+(:\d+)?$`)
)

func (c *checker) stores(p Policy) {
	for i, service := range p.GenericS3 {
		at := fault.Path("GenericS3").Index(i)
		c.buckets(at, service.Buckets(), false)
		if service.ReadOnly && service.MountedWrite != nil {
			c.Add(at.Field("ReadOnly"), "contradicts MountedWrite; keep only one")
		}
		if service.MountedWrite != nil {
			c.notNegative(at.Field("MountedWrite.Timeout"), int64(service.MountedWrite.Timeout.Duration))
		}
	}
	for i, service := range p.GCS {
		c.buckets(fault.Path("GCS").Index(i), service, false)
	}
	for i, service := range p.AzureBlob {
		at := fault.Path("AzureBlob").Index(i)
		if c.buckets(at, service.Buckets, true); !azureAccount.MatchString(service.Account) {
			c.Add(at.Field("Account"), "must be the name of a storage account: 3 to 24 lower-case letters and digits")
		}
	}
	for i, service := range p.DRS {
		at := fault.Path("DRS").Index(i)
		c.server(at, service.Host, service.CredentialsSecret)
		c.endpoint(at, service.Endpoint, true)
	}
	for i, service := range p.FTP {
		at := fault.Path("FTP").Index(i)
		c.server(at, service.Host, service.CredentialsSecret)
		c.prefixes(at, service.Prefixes)
	}
}

func (c *checker) server(at fault.Path, host, secret string) {
	if !serverName.MatchString(host) {
		c.Add(at.Field("Host"), `must be a host such as "data.example.org", with no scheme, user or path`)
	}
	c.name(at.Field("CredentialsSecret"), secret, "Kubernetes Secret")
}

func (c *checker) buckets(at fault.Path, service Buckets, mayHavePath bool) {
	c.endpoint(at, service.Endpoint, mayHavePath)
	c.name(at.Field("CredentialsSecret"), service.CredentialsSecret, "Kubernetes Secret")
	if service.Anonymous && service.CredentialsSecret != "" {
		c.Add(at.Field("Anonymous"), "contradicts CredentialsSecret; keep only one")
	}
	if len(service.Prefixes) > 0 && service.Bucket == "" {
		c.Add(at.Field("Bucket"), "is required with Prefixes")
	}
	c.prefixes(at, service.Prefixes)
}

func (c *checker) prefixes(at fault.Path, prefixes []string) {
	for i, prefix := range prefixes {
		if folder := strings.Trim(prefix, "/"); folder == "." || !fs.ValidPath(folder) || strings.Contains(folder, "*") {
			c.Add(at.Field("Prefixes").Index(i), `%q must be a folder of the bucket, such as "results/lab", with no wildcard and no empty, "." or ".." part`, prefix)
		}
	}
}

// endpoint does not repeat the value, since that may hold credentials.
func (c *checker) endpoint(at fault.Path, endpoint string, mayHavePath bool) {
	parsed, ok := parseWebURL(WithScheme(endpoint))
	switch {
	case endpoint == "", ok && parsed.RawQuery == "" && parsed.Fragment == "" && (mayHavePath || strings.Trim(parsed.Path, "/") == ""):
	case mayHavePath:
		c.Add(at.Field("Endpoint"), "must be a host or an http(s) URL, with no user or query")
	default:
		c.Add(at.Field("Endpoint"), `must be a host such as "s3.example.org:9000" or an http(s) URL, with no user, path or query`)
	}
}

// WithScheme returns the URL of an Endpoint. A bare host is reached by HTTPS.
func WithScheme(endpoint string) string {
	if strings.Contains(endpoint, "://") {
		return endpoint
	}
	return "https://" + endpoint
}
