package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/backup"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// ReceiveVolume makes a placed volume's dataset from its backup. It goes on after the last
// backup of the chain that an earlier attempt received. If it fails for good, no dataset remains.
func (a *Agent) ReceiveVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return transfer(ctx, a, a.records.Volumes(ref.Namespace), ref, func(ctx context.Context, h host, volume *v1alpha1.Volume, p *progress) error {
		if volume.Adopted() {
			return nil
		}
		if volume.Status.Restore == nil {
			return api.Permanentf("%s has not been granted its backup", ref)
		}
		pool, err := h.open(ctx, volume.Status.Placement)
		if err != nil {
			return err
		}
		defer a.sampleSoon()
		err = classify(a.receive(ctx, pool, volume, p))
		if backup.Unusable(err) {
			return cmp.Or(pool.DiscardReceived(ctx, volumeRef(volume.UID)), err)
		}
		return err
	})
}

func (a *Agent) receive(ctx context.Context, pool *zfs.Pool, volume *v1alpha1.Volume, p *progress) error {
	received, finished, err := pool.Received(ctx, volumeRef(volume.UID))
	if finished || err != nil {
		return err
	}
	leave, err := a.admit(ctx, p)
	if err != nil {
		return err
	}
	defer leave()
	bucket, at, err := a.openBucket(ctx, volume.Status.Restore.Store, volume.Spec.Backup, p)
	if err != nil {
		return err
	}
	defer bucket.Close()
	chain, err := bucket.Chain(ctx, at)
	if err != nil {
		return err
	}
	spec, err := a.specOf(ctx, volume, chain[len(chain)-1].Volume.Blank)
	if err != nil {
		return err
	}
	due := chain[1+slices.IndexFunc(chain, func(m backup.Manifest) bool { return m.GUID == received }):]
	for _, m := range due {
		p.total.Add(m.Stream.Bytes)
	}
	for _, m := range due {
		stream := zfs.Stream{GUID: m.GUID, From: received, Kind: spec.Kind, Raw: volume.Status.Key != nil}
		if err := pool.Receive(ctx, spec, stream, func(to io.Writer) error { return bucket.Download(ctx, m, to, p.add) }); zfs.Permanent(err) {
			return fmt.Errorf("receive %s: %w", m.At, err)
		} else if err != nil {
			return err
		}
		received = m.GUID
	}
	if _, err := records.UpdateStatus(ctx, a.records.Volumes(volume.Namespace), v1alpha1.RefTo(volume), func(current *v1alpha1.Volume) error {
		current.Status.Blank = spec.Contents.Blank
		return checkWanted(current)
	}); err != nil {
		return err
	}
	err = pool.FinishReceiving(ctx, spec)
	if key := volume.Status.Restore.Key; key != nil && errors.Is(err, zfs.ErrKey) {
		return api.Permanentf("the Secret %s/%s does not hold the key of %s: %v", key.Namespace, key.Name, at, err)
	}
	return err
}

// DiscardReceived waits until a volume that is being deleted no longer receives its backup, and destroys what is unfinished.
func (a *Agent) DiscardReceived(ctx context.Context, ref v1alpha1.Ref) error {
	return ignoreGone(withRecord(ctx, a, a.records.Volumes(ref.Namespace), ref, func(h host, volume *v1alpha1.Volume) error {
		if !records.Deleting(volume) {
			return api.Permanentf("%s is not being deleted", ref)
		}
		pool, err := h.open(ctx, volume.Status.Placement)
		if err != nil {
			return err
		}
		return pool.DiscardReceived(ctx, volumeRef(volume.DatasetID()))
	}))
}
