package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
	"github.com/stowage-dev/stowage/internal/volume/keys"
)

// AnyNamespace stands for an operator, whom no store's list of namespaces limits.
const AnyNamespace = ""

// ChooseStore returns the store through which a namespace reaches a folder. Of several, the one that allows the least wins.
func ChooseStore(stores []v1alpha1.BackupStore, folder Folder, namespace string) (*v1alpha1.BackupStore, error) {
	stores = slices.DeleteFunc(slices.Clone(stores), func(store v1alpha1.BackupStore) bool {
		allowed := store.Spec.Namespaces
		return !serves(store.Spec, folder) || namespace != AnyNamespace && len(allowed) > 0 && !slices.Contains(allowed, namespace)
	})
	if len(stores) == 0 {
		who := "backups"
		if namespace != AnyNamespace {
			who = "the namespace " + namespace
		}
		return nil, &api.PermanentError{Reason: api.ReasonForbidden, Message: fmt.Sprintf(`no BackupStore lets %s use %s; see "kubectl get backupstores"`, who, folder)}
	}
	reach := func(s v1alpha1.BackupStoreSpec) int { return len(s.Bucket) + len(s.Prefix) }
	return new(slices.MinFunc(stores, func(a, b v1alpha1.BackupStore) int {
		return cmp.Or(cmp.Compare(reach(b.Spec), reach(a.Spec)), cmp.Compare(a.Name, b.Name))
	})), nil
}

func serves(store v1alpha1.BackupStoreSpec, folder Folder) bool {
	return store.Bucket == "" || store.Bucket == folder.Bucket && strings.HasPrefix(folder.key(""), Folder{Path: store.Prefix}.key(""))
}

// Bucket holds backups. Its errors are an api.PermanentError that names the object at fault, or an api.Wait.
type Bucket struct {
	objects    *transfer.Bucket
	chunkBytes int64
}

// Retries says what a Bucket does while its server fails.
type Retries struct {
	// Window is for how long a request is tried again.
	Window time.Duration
	// Waits, if set, is told what requests wait for, and "" once none does.
	Waits func(message string)
}

// Open returns the bucket of a folder, with the credentials of a store. It must be closed.
func Open(ctx context.Context, secrets keys.Store, store *v1alpha1.BackupStore, folder Folder, retries Retries) (*Bucket, error) {
	if !serves(store.Spec, folder) {
		return nil, api.Permanentf("the BackupStore %s no longer allows %s", store.Name, folder)
	}
	signer := credentials.New(&secretKeys{read: func() (credentials.Value, error) { return readKeys(ctx, secrets, store) }})
	if _, err := signer.GetWithContext(nil); err != nil {
		return nil, err
	}
	service := protocol.Endpoint{URL: cmp.Or(store.Spec.Endpoint, protocol.AmazonS3), Region: store.Spec.Region, Bucket: folder.Bucket}
	objects, err := transfer.OpenBucket(service, signer, retries.Window, retries.Waits)
	if err != nil {
		return nil, api.Permanentf("the endpoint of the BackupStore %s: %v", store.Name, err)
	}
	return &Bucket{objects: objects, chunkBytes: maxChunkBytes}, nil
}

// Close releases the bucket's connections.
func (b *Bucket) Close() { b.objects.Close() }

// Absent reports whether an error says that an object, or its bucket, does not exist.
func Absent(err error) bool { return errors.Is(err, api.ReasonNotFound) }

// Unusable reports whether an error of a Bucket is one that waiting cannot mend.
func Unusable(err error) bool {
	_, permanent := errors.AsType[*api.PermanentError](err)
	return permanent
}

func explain(action string, object Folder, err error) error {
	switch {
	case err == nil, Unusable(err):
		return err
	case errors.Is(err, transfer.ErrCorrupt):
		return &api.PermanentError{Reason: api.ReasonInvalid, Message: fmt.Sprintf("%s is damaged: it does not match its checksum", object)}
	case transfer.Absent(err):
		return &api.PermanentError{Reason: api.ReasonNotFound, Message: fmt.Sprintf("%s %s: %v", action, object, err)}
	case transfer.Refused(err):
		return &api.PermanentError{Reason: api.ReasonForbidden, Message: fmt.Sprintf("%s %s: %v", action, object, err)}
	}
	return api.Waitf(api.CauseOther, "%s %s: %v", action, object, err)
}

func (b *Bucket) read(ctx context.Context, folder Folder, name string, use func(io.Reader, int64) error) error {
	return explain("read", folder.child(name), b.objects.Read(ctx, folder.key(name), use))
}

func (b *Bucket) put(ctx context.Context, folder Folder, name string, content []byte) error {
	return explain("write", folder.child(name), b.objects.Put(ctx, folder.key(name), content))
}

// list returns the sizes of a folder's objects by their names, and the names of its folders in order.
func (b *Bucket) list(ctx context.Context, folder Folder) (objects map[string]int64, folders []string, _ error) {
	children, err := b.objects.Children(ctx, folder.key(""))
	objects = map[string]int64{}
	for _, child := range children {
		if name, isFolder := strings.CutSuffix(strings.TrimPrefix(child.Key, folder.key("")), "/"); isFolder {
			folders = append(folders, name)
		} else {
			objects[name] = child.Size
		}
	}
	slices.Sort(folders)
	return objects, folders, explain("list", folder, err)
}

// Reach checks that the bucket exists, and that a folder can be listed.
func (b *Bucket) Reach(ctx context.Context, folder Folder) error {
	_, _, err := b.list(ctx, folder)
	return err
}
