package backup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
)

const (
	// depth is how far below a root its backups lie.
	depth = 3
	// PageSize keeps a page of backups well within one payload.
	PageSize = 200
)

// walk visits the address of each backup at or below a folder, finished or not, in order, until visit returns false.
// It leaves out those up to after, which is the parts of a path.
func (b *Bucket) walk(ctx context.Context, folder Folder, levels int, after []string, visit func(Address) bool) (more bool, _ error) {
	parts := strings.Split(folder.Path, "/")
	if at, isBackup := folder.address(); isBackup {
		return slices.Compare(parts, after) <= 0 || visit(at), nil
	}
	if levels == 0 || slices.Compare(parts, after[:min(len(parts), len(after))]) < 0 && folder.Path != "" {
		return true, nil
	}
	_, names, err := b.list(ctx, folder)
	if err != nil {
		return false, err
	}
	for _, name := range names {
		// Whoever else uses the bucket may have made a folder such as "..".
		if _, err := ParseFolder(Folder{Bucket: folder.Bucket}.String() + "/" + name); err != nil || name == "" {
			continue
		}
		if more, err := b.walk(ctx, folder.child(name), levels-1, after, visit); !more {
			return false, err
		}
	}
	return true, nil
}

// List returns a page of the finished backups at or below a folder. after is the Next of the page before.
func (b *Bucket) List(ctx context.Context, folder Folder, after string) (page api.StoredBackupList, _ error) {
	var addresses []Address
	more, err := b.walk(ctx, folder, depth, strings.Split(after, "/"), func(at Address) bool {
		addresses = append(addresses, at)
		return len(addresses) < PageSize
	})
	if err != nil {
		return page, err
	}
	if !more {
		page.Next = addresses[len(addresses)-1].Folder().Path
	}
	page.Items = make([]api.StoredBackup, len(addresses))
	var group errgroup.Group
	group.SetLimit(smallAtOnce)
	for i, at := range addresses {
		group.Go(func() error {
			switch m, err := b.Manifest(ctx, at); {
			case err == nil:
				page.Items[i] = m.describe()
			case !Unusable(err):
				return err
			case !Absent(err):
				page.Items[i] = api.StoredBackup{URL: at.String(), Namespace: at.Namespace, Problem: err.Error()}
			}
			return nil
		})
	}
	err = group.Wait()
	page.Items = slices.DeleteFunc(page.Items, func(item api.StoredBackup) bool { return item.URL == "" })
	return page, err
}

// Newest returns the last finished backup at or below a folder, which must hold those of only one volume.
func (b *Bucket) Newest(ctx context.Context, folder Folder) (Manifest, error) {
	var addresses []Address
	// The nearest ones count, since anyone may choose a volume's folder as the root of their own.
	for levels := 1; levels <= depth && len(addresses) == 0; levels++ {
		alone, err := b.walk(ctx, folder, levels, nil, func(at Address) bool {
			addresses = append(addresses, at)
			return at.VolumeFolder() == addresses[0].VolumeFolder()
		})
		if err != nil {
			return Manifest{}, err
		}
		if !alone {
			return Manifest{}, api.Permanentf(`%s holds the backups of several volumes; name one, such as %s or %s`,
				folder, addresses[0].VolumeFolder(), addresses[len(addresses)-1].VolumeFolder())
		}
	}
	for _, at := range slices.Backward(addresses) {
		if m, err := b.Manifest(ctx, at); !Absent(err) {
			return m, err
		}
	}
	return Manifest{}, &api.PermanentError{Reason: api.ReasonNotFound, Message: fmt.Sprintf("there is no finished backup at %s", folder)}
}

// Dependant returns the URL of a finished backup that adds to the one at an address, or "". A later one whose manifest cannot be used counts too.
func (b *Bucket) Dependant(ctx context.Context, at Address) (string, error) {
	for after := ""; ; {
		page, err := b.List(ctx, at.VolumeFolder(), after)
		if Absent(err) {
			return "", nil
		}
		for _, other := range page.Items {
			if other.Parent == at.String() || other.Problem != "" && other.URL > at.String() {
				return other.URL, nil
			}
		}
		if after = page.Next; after == "" || err != nil {
			return "", err
		}
	}
}
