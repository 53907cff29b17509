package export

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
)

const (
	// exportsDir is read by the NFS server before it starts to serve. A client
	// that came back to find its export missing would get a stale file handle.
	exportsDir = "/etc/exports.d"
	// activeTable is exportfs's record of what is being served.
	activeTable = "/var/lib/nfs/etab"
)

// Share is a filesystem that is served over NFS.
type Share struct {
	// ID is the volume's identity for life, such as its record's UID.
	ID string
	// Path is where the filesystem is mounted, and what clients ask for.
	Path string
	// Networks are the only clients admitted. It may be empty.
	Networks []netip.Prefix
}

// FSID returns the identifier in the share's file handles.
func (s Share) FSID() string { return derive("fsid", s.ID).String() }

// NFS is one owner's part of the host's NFS server.
//
// A host has one NFSv4 pseudoroot, which all of its owners share. The server
// builds it from the exported paths, so it shows a client nothing else of a pool.
type NFS struct {
	owner string
	root  string
	mu    sync.Mutex
}

// NewNFS returns an NFS that serves filesystems at or below root, where the
// owner's pool is mounted.
func NewNFS(owner, root string) (*NFS, error) {
	if err := validateName("owner", owner); err != nil {
		return nil, err
	}
	if !filepath.IsAbs(root) {
		return nil, fmt.Errorf("%w: the pool's mount root %q must be an absolute path", ErrInvalid, root)
	}
	return &NFS{owner: owner, root: filepath.Clean(root)}, nil
}

// Export serves share to its networks, and to no others.
func (n *NFS) Export(ctx context.Context, share Share) error {
	if err := n.validate(share); err != nil {
		return err
	}
	// An unmounted dataset leaves a folder, and writes would land in its parent.
	if mounted, err := mountinfo.Mounted(share.Path); !mounted {
		return errors.Join(fmt.Errorf("%w: no filesystem is mounted at %s", ErrNotReady, share.Path), err)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	active, err := readTable(activeTable)
	if err != nil {
		return err
	}
	stale, missing, err := active.changesFor(share)
	if err != nil {
		return err
	}
	// The file is written first and removed last, so List misses nothing that is served.
	if err := writeAtomically(n.file(share.ID), share.entries().String()); err != nil {
		return err
	}
	// A client that only changes from one entry to another must find no gap.
	if err := missing.apply(ctx, "-i", "-o", share.options()); err != nil {
		return err
	}
	return withdraw(ctx, stale)
}

// Unexport stops serving a share. It succeeds if there is none.
func (n *NFS) Unexport(ctx context.Context, id string) error {
	if err := validateName("ID", id); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	// Emptied first, since ZFS runs "exportfs -r" whenever it mounts or unmounts
	// anything, and that would serve the share again.
	if err := os.Truncate(n.file(id), 0); err != nil {
		return ignore(fs.ErrNotExist, err)
	}
	active, err := readTable(activeTable)
	if err != nil {
		return err
	}
	if err := withdraw(ctx, active.of(Share{ID: id}.FSID())); err != nil {
		return err
	}
	return ignore(fs.ErrNotExist, os.Remove(n.file(id)))
}

// List returns the owner's shares. One that admits nobody has only its ID.
func (n *NFS) List() ([]Share, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	files, err := filepath.Glob(n.file("*"))
	if err != nil {
		return nil, err
	}
	prefix, suffix, _ := strings.Cut(n.file("*"), "*")
	shares := make([]Share, len(files))
	for i, file := range files {
		entries, err := readTable(file)
		if err != nil {
			return nil, err
		}
		shares[i] = entries.share(strings.TrimSuffix(strings.TrimPrefix(file, prefix), suffix))
	}
	return shares, nil
}

func (n *NFS) file(id string) string {
	return filepath.Join(exportsDir, "stowage:"+n.owner+":"+id+".exports")
}

func (n *NFS) validate(share Share) error {
	if err := validateName("ID", share.ID); err != nil {
		return err
	}
	relative, err := filepath.Rel(n.root, share.Path)
	if err != nil || !filepath.IsLocal(relative) || share.Path != filepath.Clean(share.Path) {
		return fmt.Errorf("%w: %q is not a plain path within the pool's mount root, %s", ErrInvalid, share.Path, n.root)
	}
	if slices.ContainsFunc(share.Networks, func(p netip.Prefix) bool { return !p.IsValid() }) {
		return fmt.Errorf("%w: the clients of %s must be networks, such as 10.0.0.0/16", ErrInvalid, share.Path)
	}
	return nil
}

// withdraw accepts entries that another exportfs has withdrawn first.
func withdraw(ctx context.Context, entries table) error {
	failure := entries.apply(ctx, "-u")
	if failure == nil {
		return nil
	}
	active, err := readTable(activeTable)
	if err != nil || slices.ContainsFunc(entries, func(e entry) bool { return slices.ContainsFunc(active, e.sameTarget) }) {
		return errors.Join(failure, err)
	}
	return nil
}

// apply runs exportfs with flags on just these entries. That holds a lock from its
// first read to its last write, so the owners of a host need none between them.
func (t table) apply(ctx context.Context, flags ...string) error {
	if len(t) == 0 {
		return nil
	}
	args := slices.Clone(flags)
	for _, entry := range t {
		args = append(args, entry.argument())
	}
	return exportfs(ctx, args...)
}

func exportfs(ctx context.Context, args ...string) error {
	if output, err := exec.CommandContext(ctx, "exportfs", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("exportfs %s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(string(output)))
	}
	return nil
}
