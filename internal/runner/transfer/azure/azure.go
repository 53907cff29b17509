// Package azure is the transfer.Store of Azure Blob Storage.
package azure

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
)

// folderKey is in the metadata of a blob that marks a directory, as Azure's own tools and hierarchical accounts write it.
const folderKey = "hdi_isfolder"

type store struct {
	transfer.Connection
	client *service.Client
}

// Connect is a transfer.Connect.
func Connect(c transfer.Connection) (transfer.Store, error) {
	client, err := newClient(c)
	if err != nil {
		return nil, fmt.Errorf("%w for the account %s: %w", transfer.ErrNoCredentials, c.Account, err)
	}
	return &store{Connection: c, client: client}, nil
}

func newClient(c transfer.Connection) (*service.Client, error) {
	// A redirect would take the credentials along.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	common := azcore.ClientOptions{Transport: &http.Client{Transport: c.Transport, CheckRedirect: stay}, Retry: policy.RetryOptions{MaxRetries: -1}}
	options := &service.ClientOptions{ClientOptions: common}
	switch key, token := c.Secret(protocol.AzureKey), c.Secret(protocol.AzureSASToken); {
	case c.Identity == protocol.IdentityAnonymous:
		return service.NewClientWithNoCredential(c.URL, options)
	case c.Identity == protocol.IdentityPod:
		// Unlike the default chain, this never takes the node's identity.
		identity, err := azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{ClientOptions: common})
		if err != nil {
			return nil, errors.New("the worker Pod has no Azure identity; turn on Workload Identity, or set CredentialsSecret or Anonymous")
		}
		return service.NewClient(c.URL, identity, options)
	case key != "":
		shared, err := service.NewSharedKeyCredential(c.Account, key)
		if err != nil {
			return nil, fmt.Errorf("its %s is not base64", protocol.AzureKey)
		}
		return service.NewClientWithSharedKeyCredential(c.URL, shared, options)
	case token != "":
		return service.NewClientWithNoCredential(c.URL+"?"+strings.TrimPrefix(token, "?"), options)
	}
	return nil, fmt.Errorf("its CredentialsSecret must hold %s or %s", protocol.AzureKey, protocol.AzureSASToken)
}

// convert also drops the library's own text, which quotes the request.
func convert(err error) error {
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return transfer.StatusError{Status: refusal.StatusCode, Code: refusal.ErrorCode, Message: refusal.ErrorCode}
	}
	return err
}

func (s *store) blob(o transfer.Object) *blockblob.Client {
	return s.client.NewContainerClient(o.Bucket).NewBlockBlobClient(o.Key)
}

func value[T any](field *T) (v T) {
	if field != nil {
		v = *field
	}
	return v
}

func describe(key string, size *int64, etag *azcore.ETag, changed *time.Time, md5 []byte, metadata map[string]*string) transfer.Info {
	folded := map[string]string{}
	for name, text := range metadata {
		folded[strings.ToLower(name)] = value(text)
	}
	info := transfer.Info{Key: key, Size: value(size), Revision: string(value(etag))}
	info.Attributes = transfer.FromMetadata(folded, value(changed), info.Revision)
	if len(md5) > 0 {
		info.Checksums = transfer.Checksums{{Algorithm: transfer.MD5, Sum: md5}}
	}
	if strings.EqualFold(folded[folderKey], "true") && info.Size == 0 {
		info.Key = strings.TrimSuffix(key, "/") + "/"
	}
	return info
}

func (s *store) Stat(ctx context.Context, o transfer.Object) (transfer.Info, error) {
	r, err := s.blob(o).GetProperties(ctx, nil)
	return describe(o.Key, r.ContentLength, r.ETag, r.LastModified, r.ContentMD5, r.Metadata), convert(err)
}

func (s *store) List(ctx context.Context, prefix transfer.Object, page string) (found []transfer.Info, next string, _ error) {
	options := &container.ListBlobsFlatOptions{Prefix: &prefix.Key, Include: container.ListBlobsInclude{Metadata: true}}
	if page != "" {
		options.Marker = &page
	}
	r, err := s.client.NewContainerClient(prefix.Bucket).NewListBlobsFlatPager(options).NextPage(ctx)
	for _, item := range value(r.Segment).BlobItems {
		found = append(found, describe(value(item.Name), value(item.Properties).ContentLength, nil, nil, nil, item.Metadata))
	}
	return found, value(r.NextMarker), convert(err)
}

func (s *store) Read(ctx context.Context, o transfer.Object) (io.ReadCloser, transfer.Info, error) {
	r, err := s.blob(o).DownloadStream(ctx, nil)
	return r.Body, describe(o.Key, r.ContentLength, r.ETag, r.LastModified, r.ContentMD5, r.Metadata), convert(err)
}

func (s *store) ReadPart(ctx context.Context, o transfer.Object, revision string, part transfer.Part) (io.ReadCloser, error) {
	r, err := s.blob(o).DownloadStream(ctx, &blob.DownloadStreamOptions{
		Range:            blob.HTTPRange{Offset: part.Start, Count: part.Size()},
		AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(revision))}},
	})
	return r.Body, convert(err)
}

// Write stores the MD5 sum of the whole content, which Azure itself works out only for a blob that comes in one request.
func (s *store) Write(ctx context.Context, u transfer.Upload) error {
	sum, err := u.Sum(ctx, transfer.MD5, u.Whole())
	if err != nil {
		return err
	}
	headers, metadata, conditions := &blob.HTTPHeaders{BlobContentMD5: sum}, map[string]*string{}, &blob.AccessConditions{}
	for name, text := range u.Metadata() {
		metadata[name] = &text
	}
	if key, marker := strings.CutSuffix(u.Key, "/"); marker {
		return s.markFolder(ctx, transfer.Object{Bucket: u.Bucket, Key: key})
	}
	if u.IfAbsent {
		conditions = ifAbsent()
	}
	if u.Size <= u.PartBytes {
		return s.Retry(ctx, func(ctx context.Context) error {
			_, err := s.blob(u.Object).Upload(ctx, streaming.NopCloser(u.Open(u.Whole())), &blockblob.UploadOptions{
				TransactionalValidation: blob.TransferValidationTypeMD5(sum), HTTPHeaders: headers, Metadata: metadata, AccessConditions: conditions,
			})
			return convert(err)
		})
	}
	// Blocks of another upload to the same blob must not be taken for these.
	name := rand.Text()
	blocks, err := transfer.SendParts(ctx, u, blockblob.MaxBlocks, func(ctx context.Context, part transfer.Part) (string, error) {
		id := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s%010d", name, part.Index))
		return id, s.stage(ctx, u, id, part)
	})
	if err != nil {
		return err
	}
	return s.Retry(ctx, func(ctx context.Context) error {
		_, err := s.blob(u.Object).CommitBlockList(ctx, blocks, &blockblob.CommitBlockListOptions{HTTPHeaders: headers, Metadata: metadata, AccessConditions: conditions})
		return convert(err)
	})
}

func ifAbsent() *blob.AccessConditions {
	return &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}
}

// markFolder never replaces a blob. A marker has the directory's own name, which a file may have too.
func (s *store) markFolder(ctx context.Context, o transfer.Object) error {
	return s.Retry(ctx, func(ctx context.Context) error {
		options := &blockblob.UploadOptions{Metadata: map[string]*string{folderKey: new("true")}, AccessConditions: ifAbsent()}
		_, err := s.blob(o).Upload(ctx, streaming.NopCloser(strings.NewReader("")), options)
		if !bloberror.HasCode(err, bloberror.BlobAlreadyExists, bloberror.ConditionNotMet) {
			return convert(err)
		}
		there, err := s.Stat(ctx, o)
		if err == nil && there.Key == o.Key {
			return errors.New("a file lies there, and Azure keeps an empty directory under the same name")
		}
		return err
	})
}

func (s *store) stage(ctx context.Context, u transfer.Upload, id string, part transfer.Part) error {
	sum, err := u.Sum(ctx, transfer.MD5, part)
	if err != nil {
		return err
	}
	return s.Retry(ctx, func(ctx context.Context) error {
		_, err := s.blob(u.Object).StageBlock(ctx, id, streaming.NopCloser(u.Open(part)), &blockblob.StageBlockOptions{TransactionalValidation: blob.TransferValidationTypeMD5(sum)})
		return convert(err)
	})
}
