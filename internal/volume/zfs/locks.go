package zfs

import (
	"context"
	"hash/crc32"
)

// locks make the operations on one volume take turns. Volumes share a fixed
// set, so nothing may take a lock while it holds another.
type locks [256]chan struct{}

func newLocks() *locks {
	var l locks
	for i := range l {
		l[i] = make(chan struct{}, 1)
	}
	return &l
}

// locked runs work while it has the named volume to itself.
func locked[T any](ctx context.Context, p *Pool, volume string, work func() (T, error)) (T, error) {
	lock := p.locks[crc32.ChecksumIEEE([]byte(volume))%uint32(len(p.locks))]
	select {
	case lock <- struct{}{}:
		defer func() { <-lock }()
		return work()
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}
