package starter

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// CreateBackup copies a volume to a bucket, and returns its record once the backup can be restored.
// With no name in its Ref, the record gets one. [WithWaits] also reports its progress.
func (c *Client) CreateBackup(ctx context.Context, request api.BackupRequest, options ...OperationOption) (backup *v1alpha1.Backup, err error) {
	if err := checkBackupURL("spec.to", request.Spec.To); err != nil {
		return nil, err
	}
	source := cmp.Or(request.Spec.Volume, request.Spec.Claim)
	if err := checkRef(v1alpha1.Ref{Namespace: request.Ref.Namespace, Name: source}); err != nil {
		return nil, err
	}
	if request.Ref.Name == "" {
		request.Ref.Name = strings.TrimRight(fmt.Sprintf("%.200s", source), ".") + "-" + strings.ToLower(rand.Text()[:8])
	}
	ref := request.Ref
	o := operation{workflow: api.WorkflowCreateBackup, id: api.BackupWorkflowID(ref, "create"), subject: ref, argument: request, exclusive: true}
	err = c.operate(ctx, o, &backup, options)
	return backup, err
}

// ListBackups returns the finished backups at or below a URL, of every namespace. It needs only the bucket.
func (c *Client) ListBackups(ctx context.Context, url string) ([]api.StoredBackup, error) {
	if err := checkBackupURL("url", url); err != nil {
		return nil, err
	}
	all := []api.StoredBackup{}
	for query := (api.BackupQuery{URL: url}); ; {
		page, err := call[api.StoredBackupList](ctx, c, api.WorkflowListBackups, "backups/"+rand.Text(), recordReadTimeout, query)
		if err != nil {
			return nil, refusal(ctx, err)
		}
		if all, query.After = append(all, page.Items...), page.Next; query.After == "" {
			return all, nil
		}
	}
}

// RestoreBackup makes a new volume from the backup at a URL, or from the newest in a folder that holds
// those of one volume. The backup fills what the request leaves empty, and may be of any namespace.
func (c *Client) RestoreBackup(ctx context.Context, url string, request api.VolumeRequest, options ...OperationOption) (*v1alpha1.Volume, error) {
	if err := checkBackupURL("url", url); err != nil {
		return nil, err
	}
	request.Spec.Backup = url
	return c.CreateVolume(ctx, request, options...)
}

// DeleteBackup deletes a Backup, and its data in the bucket. One that a later backup adds to is refused.
func (c *Client) DeleteBackup(ctx context.Context, ref v1alpha1.Ref, options ...OperationOption) error {
	o := operation{workflow: api.WorkflowDeleteBackup, id: api.BackupWorkflowID(ref, "delete"), subject: ref, argument: ref}
	return c.operate(ctx, o, nil, options)
}

// checkBackupURL keeps a URL that may hold a credential out of Temporal. The workers check the rest.
func checkBackupURL(field fault.Path, url string) error {
	if !strings.HasPrefix(url, "s3://") || strings.ContainsAny(url, "@?") {
		return fault.List{{Path: field, Message: "must be like s3://bucket/folder; a BackupStore gives the server and the credentials"}}
	}
	return nil
}
