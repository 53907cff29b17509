package protocol

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/stowage-dev/stowage/api/tes"
)

// Endpoint is a service that the operator has named, with the part of it that tasks may use.
type Endpoint struct {
	// Kind is empty for S3.
	Kind tes.Scheme `json:"kind,omitempty"`
	// URL has a scheme and a host. That of Azure or DRS may have a path.
	URL    string `json:"url"`
	Region string `json:"region,omitempty"`
	// Account and Bucket are matched with those of a tes.Location. If Bucket
	// is set, it is the only one that the endpoint serves, and Prefixes the only folders in it.
	Account  string   `json:"account,omitempty"`
	Bucket   string   `json:"bucket,omitempty"`
	Prefixes []string `json:"prefixes,omitempty"`
	ReadOnly bool     `json:"readOnly,omitempty"`
	// AmazonURLs lets Amazon's HTTPS URLs stand for the buckets of a server that is not Amazon's.
	AmazonURLs bool     `json:"amazonURLs,omitempty"`
	KMSKeyID   string   `json:"kmsKeyId,omitempty"`
	Identity   Identity `json:"identity"`
	// OfArchive keeps its variables apart from those of the task's own endpoints.
	OfArchive bool   `json:"ofArchive,omitempty"`
	Read      *Route `json:"read,omitempty"`
	Write     *Route `json:"write,omitempty"`
}

// AmazonS3 is the URL of an S3 endpoint that names none.
const AmazonS3 = "https://s3.amazonaws.com"

// Scheme returns that of the URLs which the endpoint serves.
func (e Endpoint) Scheme() tes.Scheme { return cmp.Or(e.Kind, tes.SchemeS3) }

// Sections names, for messages, the list in the storage document that holds each kind of endpoint.
var Sections = map[tes.Scheme]string{tes.SchemeS3: "GenericS3", tes.SchemeGCS: "GCS", tes.SchemeAzure: "AzureBlob", tes.SchemeDRS: "DRS", tes.SchemeFTP: "FTP"}

// Identity is a source of credentials.
type Identity string

// The sources of credentials.
const (
	// IdentitySecret reads the variables that Endpoint.Variable names.
	IdentitySecret Identity = "secret"
	// IdentityPod is the one that the Pod's cloud gives it.
	IdentityPod Identity = "pod"
	// IdentityAnonymous signs nothing.
	IdentityAnonymous Identity = "anonymous"
)

// SecretKey is a key of a Secret with credentials.
type SecretKey string

// The keys of such Secrets.
const (
	AccessKeyID       SecretKey = "AWS_ACCESS_KEY_ID"
	SecretAccessKey   SecretKey = "AWS_SECRET_ACCESS_KEY"
	SessionToken      SecretKey = "AWS_SESSION_TOKEN"
	GoogleCredentials SecretKey = "GOOGLE_CREDENTIALS"
	AzureKey          SecretKey = "AZURE_STORAGE_KEY"
	AzureSASToken     SecretKey = "AZURE_STORAGE_SAS_TOKEN"
	DRSToken          SecretKey = "DRS_TOKEN"
	FTPUser           SecretKey = "FTP_USER"
	FTPPassword       SecretKey = "FTP_PASSWORD"
)

// SecretKeys lists the keys that the Secret of each kind of endpoint may have.
var SecretKeys = map[tes.Scheme][]SecretKey{
	tes.SchemeS3:    {AccessKeyID, SecretAccessKey, SessionToken},
	tes.SchemeGCS:   {GoogleCredentials},
	tes.SchemeAzure: {AzureKey, AzureSASToken},
	tes.SchemeDRS:   {DRSToken},
	tes.SchemeFTP:   {FTPUser, FTPPassword},
}

// Optional reports whether a Secret may lack the key.
func (k SecretKey) Optional() bool { return k == SessionToken || k == AzureKey || k == AzureSASToken }

// Variable names the worker's variable that holds a key for the endpoint, given its index in Transfers.
func (e Endpoint) Variable(index int, key SecretKey) string {
	if e.OfArchive {
		return variablePrefix(e.Scheme()) + "ARCHIVE_" + string(key)
	}
	return fmt.Sprintf("%s%d_%s", variablePrefix(e.Scheme()), index, key)
}

// HoldsCredential reports whether a name is of the kind that Variable returns.
func HoldsCredential(variable string) bool {
	for scheme := range SecretKeys {
		if strings.HasPrefix(variable, variablePrefix(scheme)) {
			return true
		}
	}
	return false
}

func variablePrefix(scheme tes.Scheme) string {
	return "STOWAGE_" + strings.ToUpper(string(scheme)) + "_"
}

// Route reaches a part of a bucket through a mount in the worker: the object
// Prefix/a/b is the file MountPath/a/b.
type Route struct {
	MountPath string `json:"mountPath"`
	// Prefix has no slash at either end. It is empty for the whole bucket.
	Prefix string `json:"prefix,omitempty"`
	// Timeout bounds the wait for a written object to show through the S3 API.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Access is what is done to an object.
type Access string

// The kinds of Access.
const (
	Read  Access = "read"
	Write Access = "write"
)

// Select returns the index in t.Endpoints of the endpoint that allows an access to an object, or -1.
// If any endpoint names the bucket, no other is used. Of several, the first with
// the shortest prefix is used, so that every key below this one gets the same.
func (t Transfers) Select(object tes.Location, access Access) int {
	bucket, key := object.Host, object.Path
	related := func(e Endpoint) bool {
		return e.Scheme() == object.Scheme && e.Account == object.Account && e.Bucket == bucket
	}
	if !slices.ContainsFunc(t.Endpoints, related) {
		bucket = ""
	}
	best, shortest := -1, math.MaxInt
	for i, e := range t.Endpoints {
		if !related(e) || e.ReadOnly && access == Write || object.Server != "" && object.Server != e.Server() {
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
