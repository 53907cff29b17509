// Package backup keeps the streams of volumes in a bucket, in the format that docs/backup-format.md
// describes. A backup is a folder of chunks, a list of their checksums, and a manifest. The manifest
// is written last and deleted first, so a backup counts exactly while it has one. Nothing that is read
// from a bucket is trusted.
package backup

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// Folder is a place in a bucket. Path has no slash at either end, and is empty for the whole bucket.
type Folder struct{ Bucket, Path string }

var (
	bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	folderPath = regexp.MustCompile(`^([\w.=+-]+(/[\w.=+-]+)*)?$`)
	// No name in Kubernetes has a capital letter, so this is never a namespace or a volume.
	backupName = regexp.MustCompile(`^\d{8}T\d{6}Z-[0-9a-f]{8}$`)
)

// ParseFolder reads a URL such as s3://bucket/folder.
func ParseFolder(url string) (Folder, error) {
	location, err := tes.ParseLocation(url)
	folder := Folder{Bucket: location.Host, Path: strings.TrimSuffix(location.Path, "/")}
	// The URL is not quoted, since one that is wrong may hold a password.
	switch {
	case !strings.HasPrefix(url, "s3://") || err == nil && (location.Server != "" || !bucketName.MatchString(folder.Bucket)):
		return Folder{}, api.Permanentf("the URL of a backup must be like s3://bucket/folder; a BackupStore gives the server and the credentials")
	case err != nil:
		return Folder{}, api.Permanentf("the URL of a backup %v", err)
	case !folderPath.MatchString(folder.Path):
		return Folder{}, api.Permanentf(`the folders in the URL of a backup may have only letters, digits and "_.=+-" in their names`)
	}
	return folder, nil
}

// String returns the folder's URL.
func (f Folder) String() string { return "s3://" + path.Join(f.Bucket, f.Path) }

func (f Folder) child(name string) Folder { return Folder{Bucket: f.Bucket, Path: f.key(name)} }

// key returns that of an object in the folder. With no name, it is what all of their keys begin with.
func (f Folder) key(name string) string { return strings.TrimPrefix(f.Path+"/"+name, "/") }

// Address is the folder of one backup: ROOT/NAMESPACE/VOLUME/NAME. A user chooses only the root, so
// whatever root they choose, the namespace in an address is that of the volume that was written there.
type Address struct {
	Root                    Folder
	Namespace, Volume, Name string
}

// NewName returns the last part of the address of a record's backup. Names sort by time.
func NewName(created time.Time, record types.UID) string {
	return fmt.Sprintf("%s-%.8s", created.UTC().Format("20060102T150405Z"), record)
}

// ParseAddress reads the URL of one backup.
func ParseAddress(url string) (Address, error) {
	folder, err := ParseFolder(url)
	if err != nil {
		return Address{}, err
	}
	at, ok := folder.address()
	if !ok {
		return at, api.Permanentf(`%s is not the URL of one backup; "stowage backup list" shows those`, folder)
	}
	return at, nil
}

func (f Folder) address() (Address, bool) {
	parts := strings.Split(f.Path, "/")
	root := len(parts) - 3
	if root < 0 || !backupName.MatchString(parts[root+2]) || !folderPath.MatchString(f.Path) {
		return Address{}, false
	}
	return Address{Root: Folder{Bucket: f.Bucket, Path: strings.Join(parts[:root], "/")}, Namespace: parts[root], Volume: parts[root+1], Name: parts[root+2]}, true
}

// VolumeFolder holds every backup that this one can add to, or that can add to it.
func (a Address) VolumeFolder() Folder { return a.Root.child(a.Namespace).child(a.Volume) }

// Folder returns the backup's own folder.
func (a Address) Folder() Folder { return a.VolumeFolder().child(a.Name) }

// String returns the backup's URL.
func (a Address) String() string { return a.Folder().String() }

// Sibling returns the address of another backup of the volume.
func (a Address) Sibling(name string) Address {
	a.Name = name
	return a
}

// BookmarkPrefix begins the name of the ZFS bookmark from which the next backup to the same folder starts. The backup's name follows.
func (a Address) BookmarkPrefix() string {
	sum := sha256.Sum256([]byte(a.VolumeFolder().String()))
	return fmt.Sprintf("%s%x-", zfs.BookmarkPrefix, sum[:8])
}
