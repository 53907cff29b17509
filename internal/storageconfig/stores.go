package storageconfig

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// This file holds the sections that say which URLs a task may name.

// LocalStorage governs file URLs.
type LocalStorage struct {
	Disabled    bool     `json:"Disabled,omitempty"`
	AllowedDirs []string `json:"AllowedDirs,omitempty"`
}

// HTTPStorage governs inputs from web servers, and from the FTP and DRS servers that have no entry.
type HTTPStorage struct {
	Disabled bool `json:"Disabled,omitempty"`
	// Timeout bounds each silence of the server.
	Timeout        metav1.Duration `json:"Timeout,omitzero"`
	AllowLinkLocal bool            `json:"AllowLinkLocal,omitempty"`
}

// GenericS3 is one S3 service. With neither CredentialsSecret nor Anonymous,
// the worker Pod's own identity signs.
type GenericS3 struct {
	Disabled bool `json:"Disabled,omitempty"`
	// Endpoint is a URL, or a host that is reached by HTTPS. The default is Amazon's.
	Endpoint string `json:"Endpoint,omitempty"`
	Region   string `json:"Region,omitempty"`
	// Bucket, Prefixes and ReadOnly limit the URLs that tasks may name.
	Bucket   string   `json:"Bucket,omitempty"`
	Prefixes []string `json:"Prefixes,omitempty"`
	ReadOnly bool     `json:"ReadOnly,omitempty"`
	KmsKeyID string   `json:"KmsKeyID,omitempty"`
	// AmazonURLs lets Amazon's HTTPS URLs name the buckets of another server.
	AmazonURLs bool `json:"AmazonURLs,omitempty"`
	// CredentialsSecret names a Secret in the Jobs' namespace.
	CredentialsSecret string        `json:"CredentialsSecret,omitempty"`
	Anonymous         bool          `json:"Anonymous,omitempty"`
	MountedRead       *MountedRead  `json:"MountedRead,omitempty"`
	MountedWrite      *MountedWrite `json:"MountedWrite,omitempty"`
}

// MountedRead serves the objects below Prefix from one of the worker's mounts.
type MountedRead struct {
	Volume string `json:"Volume,omitempty"`
	// SubPath picks among several mounts of Volume; "" picks the root mount.
	SubPath *string `json:"SubPath,omitempty"`
	Prefix  string  `json:"Prefix,omitempty"`
}

// MountedWrite writes the objects below Prefix through one of the worker's mounts.
type MountedWrite struct {
	MountedRead
	// Timeout bounds the wait for a written object to show through the S3 API.
	Timeout metav1.Duration `json:"Timeout,omitzero"`
}

// Buckets is one service of Google Cloud Storage or Azure. Its keys mean what those of GenericS3 do.
type Buckets struct {
	Disabled          bool     `json:"Disabled,omitempty"`
	Endpoint          string   `json:"Endpoint,omitempty"`
	Bucket            string   `json:"Bucket,omitempty"`
	Prefixes          []string `json:"Prefixes,omitempty"`
	ReadOnly          bool     `json:"ReadOnly,omitempty"`
	CredentialsSecret string   `json:"CredentialsSecret,omitempty"`
	Anonymous         bool     `json:"Anonymous,omitempty"`
}

// Buckets returns the part of the entry that other stores have too.
func (s GenericS3) Buckets() Buckets {
	return Buckets{s.Disabled, s.Endpoint, s.Bucket, s.Prefixes, s.ReadOnly, s.CredentialsSecret, s.Anonymous}
}

// AzureBlob is one storage account. Its Bucket is a container.
type AzureBlob struct {
	Account string `json:"Account"`
	Buckets
}

// DRS gives the address of a DRS server, or the token for it.
type DRS struct {
	// Host is that of a drs:// URL, or the prefix of a compact identifier.
	Host string `json:"Host"`
	// Endpoint is the URL to which /ga4gh/drs/v1 is added. The default is the Host, by HTTPS.
	Endpoint          string `json:"Endpoint,omitempty"`
	CredentialsSecret string `json:"CredentialsSecret,omitempty"`
}

// FTP gives the login for an FTP server, or for some of its folders.
type FTP struct {
	Host              string   `json:"Host"`
	Prefixes          []string `json:"Prefixes,omitempty"`
	CredentialsSecret string   `json:"CredentialsSecret,omitempty"`
}
