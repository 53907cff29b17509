package csi

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	mount "k8s.io/mount-utils"
)

// unmountTimeout is how long an unreachable NFS server may hold up an unmount.
const unmountTimeout = 30 * time.Second

// mountAt returns the mount at path, or nil. It never touches path itself,
// which would hang for as long as its NFS server is away.
func mountAt(path string) (*mountinfo.Info, error) {
	parent, err := filepath.EvalSymlinks(filepath.Dir(filepath.Clean(path)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.SingleEntryFilter(filepath.Join(parent, filepath.Base(path))))
	if err != nil || len(mounts) == 0 {
		return nil, err
	}
	return mounts[0], nil
}

func isReadOnly(mounted *mountinfo.Info) bool {
	return slices.Contains(strings.Split(mounted.Options, ","), "ro")
}

// unmount succeeds if nothing is mounted at path.
func (p *Plugin) unmount(path string) error {
	mounted, err := mountAt(path)
	if err != nil || mounted == nil {
		return err
	}
	if forcer, ok := p.mounter.Interface.(mount.MounterForceUnmounter); ok {
		return forcer.UnmountWithForce(path, unmountTimeout)
	}
	return p.mounter.Unmount(path)
}
