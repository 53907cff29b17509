// Package zfs keeps volumes and snapshots on a storage host's pools.
//
// It changes only the pools whose GUIDs it was given, only below <pool>/csi/,
// and only datasets whose ownership properties prove them the caller's. The properties are written by
// the command that creates a dataset, so anything without them is somebody
// else's. Each operation reads what exists and does only what is missing: it
// may run twice, or be killed and run again.
package zfs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	gozfs "github.com/mistifyio/go-zfs/v3"
)

// HealthMissing is the health of a pool that the host has not imported.
const HealthMissing = "MISSING"

const healthSuspended = "SUSPENDED"

// Host is one owner's share of the pools on this machine.
type Host struct {
	guids []string
	locks map[string]*locks
	// zvolBytes holds each ZvolBytesPerGi by GUID and size, since only a new disk changes it.
	zvolBytes sync.Map
}

// NewHost returns a Host that may change the pools with these decimal GUIDs.
func NewHost(guids ...string) *Host {
	host := &Host{guids: slices.Clone(guids), locks: map[string]*locks{}}
	for _, guid := range guids {
		host.locks[guid] = newLocks()
	}
	return host
}

// PoolStatus is one observation of a pool.
type PoolStatus struct {
	GUID string
	// Name is only a label: an administrator may change it, or reuse it.
	Name string
	// Health is as zpool reports it, such as "ONLINE", or else HealthMissing.
	Health string
	// Available is the root dataset's free bytes. Unlike the pool's own figure, it
	// allows for parity and reservations.
	Available int64
	// ZvolBytesPerGi is what ZFS would reserve for a zvol of 1 GiB.
	ZvolBytesPerGi int64
	// Err says why the pool cannot be used. When it is set, Available is zero.
	Err error

	size string
}

// Pools observes each of the host's pools, in the order given to NewHost. A
// faulty pool is reported in its own status, and does not hide the others.
func (h *Host) Pools(ctx context.Context) ([]PoolStatus, error) {
	imported, err := importedPools(ctx)
	if err != nil {
		return nil, err
	}
	statuses := make([]PoolStatus, len(h.guids))
	var measuring sync.WaitGroup
	for i, guid := range h.guids {
		statuses[i] = imported.status(guid)
		if statuses[i].Err == nil {
			measuring.Go(func() { statuses[i].Err = h.measure(ctx, &statuses[i]) })
		}
	}
	measuring.Wait()
	return statuses, nil
}

func (h *Host) measure(ctx context.Context, s *PoolStatus) error {
	name, disks := s.Name, [2]string{s.GUID, s.size}
	if known, found := h.zvolBytes.Load(disks); found {
		s.ZvolBytesPerGi, _ = known.(int64)
	} else {
		// A dry run prints the reservation that it would make.
		output, err := run(ctx, nil, "zfs", "create", "-nP", "-b", fmt.Sprint(BlockSize), "-V", "1G", name+"/stowage-dry-run")
		if err != nil {
			return fmt.Errorf("measure pool %s: %w", name, err)
		}
		for row := range rows(output, 3) {
			if row[1] == "refreservation" {
				s.ZvolBytesPerGi = number(row[2])
			}
		}
		h.zvolBytes.Store(disks, s.ZvolBytesPerGi)
	}
	root, err := await(ctx, name, func() (*gozfs.Dataset, error) { return gozfs.GetDataset(name) })
	if err != nil {
		return fmt.Errorf("measure pool %s: %w", name, err)
	}
	s.Available = int64(root.Avail)
	return nil
}

// Pool is a pool under the name that it had when it was opened. Open it again
// for each piece of work, since that name may pass to another pool.
type Pool struct {
	name  string
	locks *locks
}

// Open finds one of the host's pools by its GUID.
func (h *Host) Open(ctx context.Context, guid string) (*Pool, error) {
	locks, ours := h.locks[guid]
	if !ours {
		return nil, fmt.Errorf("%w: pool %s is not among this owner's, which are %s",
			ErrNotOwned, guid, strings.Join(h.guids, ", "))
	}
	imported, err := importedPools(ctx)
	if err != nil {
		return nil, err
	}
	status := imported.status(guid)
	if status.Err != nil {
		return nil, status.Err
	}
	return &Pool{name: status.Name, locks: locks}, nil
}

// Name returns the pool's name.
func (p *Pool) Name() string { return p.name }

// poolsByGUID is every pool that the machine has imported, whoever owns it.
type poolsByGUID map[string]PoolStatus

func importedPools(ctx context.Context) (poolsByGUID, error) {
	output, err := run(ctx, nil, "zpool", "list", "-Hp", "-o", "guid,name,health,readonly,size")
	if err != nil {
		return nil, err
	}
	return parsePools(output), nil
}

func parsePools(output string) poolsByGUID {
	pools := poolsByGUID{}
	for row := range rows(output, 5) {
		pool := PoolStatus{GUID: row[0], Name: row[1], Health: row[2], size: row[4]}
		switch {
		// Any other command would hang on a suspended pool.
		case pool.Health == healthSuspended:
			pool.Err = fmt.Errorf("%w: pool %s is %s", ErrSuspended, pool.Name, pool.Health)
		case pool.Health != gozfs.ZpoolOnline && pool.Health != gozfs.ZpoolDegraded:
			pool.Err = fmt.Errorf("%w: pool %s is %s", ErrPoolUnavailable, pool.Name, pool.Health)
		case row[3] == "on":
			pool.Err = fmt.Errorf("%w: pool %s is imported read-only", ErrPoolUnavailable, pool.Name)
		}
		pools[pool.GUID] = pool
	}
	return pools
}

func (p poolsByGUID) status(guid string) PoolStatus {
	if status, imported := p[guid]; imported {
		return status
	}
	return PoolStatus{
		GUID:   guid,
		Health: HealthMissing,
		Err:    fmt.Errorf("%w: no imported pool has the GUID %s", ErrPoolUnavailable, guid),
	}
}
