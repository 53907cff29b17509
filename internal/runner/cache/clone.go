package cache

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// serverCopyBytes keeps each request short enough not to look like a server that hangs.
const serverCopyBytes = 64 << 20

// clone gives dst the content of src without reading it: by sharing its blocks, or by asking
// an NFS server that has both files to copy them. ZFS then shares the blocks itself, if its pool can.
func clone(ctx context.Context, dst, src *os.File, size int64, progress func()) error {
	err := unix.IoctlFileClone(int(dst.Fd()), int(src.Fd()))
	if err == nil {
		return nil
	}
	if server := nfsServer(dst); server == "" || server != nfsServer(src) {
		return err
	}
	for from, to := int64(0), int64(0); from < size && ctx.Err() == nil; progress() {
		switch n, err := unix.CopyFileRange(int(src.Fd()), &from, int(dst.Fd()), &to, int(min(size-from, serverCopyBytes)), 0); {
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		}
	}
	return ctx.Err()
}

// nfsServer returns "" for a file that is not on NFS version 4.
func nfsServer(file *os.File) string {
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil {
		return ""
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("nfs4")) // With none, the file is copied.
	for _, mount := range mounts {
		if unix.Mkdev(uint32(mount.Major), uint32(mount.Minor)) == stat.Dev {
			server, _, _ := strings.Cut(mount.Source, ":/")
			return server
		}
	}
	return ""
}
