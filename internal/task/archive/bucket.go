package archive

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"github.com/minio/minio-go/v7"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/s3auth"
)

const (
	// Parallelism is how many files are worth reading at once.
	Parallelism = 16
	// triesPerRequest is few, so that a reader soon hears of an outage.
	triesPerRequest = 4
)

// clients holds the *minio.Client of each Archive. A new one would ask again for its credentials and its bucket's region.
var clients sync.Map

// locate returns no client for a folder.
func (a Archive) locate() (tes.Location, *minio.Client, error) {
	root, err := tes.ParseLocation(a.URL)
	if err != nil || root.Scheme == tes.SchemeFile {
		return root, nil, err
	}
	if client, found := clients.Load(a); found {
		return root, client.(*minio.Client), nil
	}
	address, err := url.Parse(cmp.Or(a.Endpoint, protocol.AmazonS3))
	if err != nil || root.Scheme != tes.SchemeS3 {
		return root, nil, errors.New("it must be a file:// URL, or an s3:// URL whose endpoint is an HTTP one")
	}
	keys := s3auth.Keys(api.EnvArchivePrefix)
	if keys == nil {
		if keys, err = s3auth.Pod(); err != nil {
			return root, nil, fmt.Errorf("%w; set %s%s and %[2]s%[4]s", err, api.EnvArchivePrefix, protocol.AccessKeyID, protocol.SecretAccessKey)
		}
	}
	client, err := minio.New(address.Host, &minio.Options{
		Creds: keys, Secure: address.Scheme == "https", Region: a.Region, Transport: transport(), MaxRetries: triesPerRequest,
	})
	if err == nil {
		clients.Store(a, client)
	}
	return root, client, err
}

// transport is the program's default, with a connection kept for each parallel read.
func transport() http.RoundTripper {
	standard, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return http.DefaultTransport
	}
	own := standard.Clone()
	own.MaxIdleConnsPerHost = Parallelism
	return own
}
