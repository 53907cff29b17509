package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/backup"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// SendBackup takes a snapshot, sends it to the bucket, and leaves only a bookmark of it. It goes on from where an earlier attempt ended.
func (a *Agent) SendBackup(ctx context.Context, ref v1alpha1.Ref) error {
	return transfer(ctx, a, a.records.Backups(ref.Namespace), ref, func(ctx context.Context, h host, record *v1alpha1.Backup, p *progress) error {
		pool, err := h.open(ctx, record.Status.Placement)
		if err != nil {
			return err
		}
		bucket, at, err := a.openBucket(ctx, record.Status.Store, record.Status.URL, p)
		if err != nil {
			return err
		}
		defer bucket.Close()
		s := sender{Agent: a, record: record, snapshot: snapshotOf(record), pool: pool, bucket: bucket, at: at, progress: p}
		manifest, err := bucket.Manifest(ctx, at)
		if backup.Absent(err) {
			manifest, err = s.send(ctx)
		}
		if err != nil {
			return err
		}
		return s.finish(ctx, manifest)
	})
}

// ReleaseBackup waits until a backup that has failed or is being deleted is no longer sent, and destroys its snapshot.
func (a *Agent) ReleaseBackup(ctx context.Context, ref v1alpha1.Ref) error {
	return ignoreGone(withRecord(ctx, a, a.records.Backups(ref.Namespace), ref, func(h host, record *v1alpha1.Backup) error {
		if record.Status.Placement == nil || checkWanted(record) == nil {
			return nil
		}
		pool, err := h.open(ctx, record.Status.Placement)
		if err != nil {
			return err
		}
		defer a.sampleSoon()
		return pool.DestroySnapshot(ctx, snapshotOf(record))
	}))
}

func ignoreGone(err error) error {
	if errors.Is(err, api.ReasonNotFound) {
		return nil
	}
	return err
}

func snapshotOf(record *v1alpha1.Backup) zfs.Ref {
	return snapshotRef(record.Status.Content.VolumeUID, record.UID)
}

// sender is one attempt at a backup.
type sender struct {
	*Agent
	record   *v1alpha1.Backup
	snapshot zfs.Ref
	pool     *zfs.Pool
	bucket   *backup.Bucket
	at       backup.Address
	progress *progress
}

func (s sender) send(ctx context.Context) (m backup.Manifest, _ error) {
	m, referenced, err := s.takeSnapshot(ctx)
	if err != nil {
		return m, err
	}
	leave, err := s.admit(ctx, s.progress)
	if err != nil {
		return m, err
	}
	defer leave()
	guid, bookmarks, err := s.pool.Bookmarks(ctx, s.snapshot, s.at.BookmarkPrefix())
	if err != nil {
		return m, err
	}
	var from string
	if m.GUID = guid; len(bookmarks) > 0 {
		if m.Parent, err = s.parentAt(ctx, bookmarks[len(bookmarks)-1]); err != nil {
			return m, err
		}
	}
	if m.Parent != "" {
		from = s.at.BookmarkPrefix() + m.Parent
	} else {
		s.progress.total.Store(referenced)
	}
	if err := s.noteParent(ctx, m.ParentURL()); err != nil {
		return m, err
	}
	var chunks backup.Chunks
	err = s.pool.Send(ctx, s.snapshot, from, m.Volume.Encrypted, func(stream io.Reader) (err error) {
		chunks, err = s.bucket.Upload(ctx, s.at, stream, s.progress.add)
		return err
	})
	if from != "" && errors.Is(err, zfs.ErrNotFound) {
		return m, api.Waitf(api.CauseOther, "a later backup has moved the bookmark that this one started from")
	} else if err != nil {
		return m, err
	}
	return s.bucket.Finish(ctx, m, chunks)
}

// takeSnapshot takes or finds the backup's snapshot. It returns what the manifest says of that, and the bytes that it holds.
// It asks for no room: the snapshot is short-lived, and a full pool needs its backups no less.
func (s sender) takeSnapshot(ctx context.Context) (m backup.Manifest, referenced int64, _ error) {
	content := s.record.Status.Content
	defer lock(s.sources, content.VolumeUID)()
	snapshot, err := s.pool.CreateSnapshot(ctx, volumeRef(content.VolumeUID), s.snapshot.Snapshot, ownershipOf(s.record))
	if err != nil {
		return m, 0, err
	}
	source, err := s.source(ctx, s.record.Namespace, content.Volume, content.VolumeUID)
	if err != nil {
		return m, 0, err
	}
	// A volume that is still blank was blank when the snapshot was taken. The snapshot keeps that for later attempts.
	contents := zfs.Contents{Blank: snapshot.Contents.Blank || source != nil && source.Status.Blank}
	if err := s.pool.Describe(ctx, snapshot, ownershipOf(s.record), contents); err != nil {
		return m, 0, err
	}
	path, _, _ := strings.Cut(snapshot.Path, "@")
	volume, err := s.pool.Inspect(ctx, path)
	return backup.Manifest{
		At: s.at, ID: s.record.UID, Record: s.record.Name, Time: snapshot.Created,
		Volume: backup.Volume{
			ID: content.VolumeUID, Protocol: content.Protocol, Bytes: cmp.Or(snapshot.Size, volume.Size, content.Size.Value()),
			FSType: content.FSType, Raw: content.Raw, Blank: contents.Blank, Encrypted: volume.HasOwnKey(),
		},
	}, snapshot.Referenced, err
}

// parentAt returns the name of a bookmark's backup, or "" if that cannot be added to. The record names its parent
// before it looks at it, and a deletion looks for such records after it has begun, so one of the two gives way.
func (s sender) parentAt(ctx context.Context, bookmark zfs.Bookmark) (string, error) {
	parent := s.at.Sibling(strings.TrimPrefix(bookmark.Name, s.at.BookmarkPrefix()))
	if err := s.noteParent(ctx, parent.String()); err != nil {
		return "", err
	}
	others, err := s.records.Backups(s.record.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil || slices.ContainsFunc(others.Items, func(other v1alpha1.Backup) bool {
		return other.Status.URL == parent.String() && (records.Deleting(&other) || !other.Finished())
	}) {
		return "", err
	}
	switch chain, err := s.bucket.Chain(ctx, parent); {
	case backup.Unusable(err):
		s.logger.InfoContext(ctx, "the backup starts a new chain", "backup", s.at, "reason", err)
		return "", nil
	case err != nil:
		return "", err
	case len(chain) >= int(cmp.Or(s.record.Spec.MaxChain, v1alpha1.DefaultMaxChain)), chain[len(chain)-1].GUID != bookmark.GUID:
		return "", nil
	}
	return parent.Name, nil
}

func (s sender) noteParent(ctx context.Context, url string) error {
	return s.update(ctx, func(record *v1alpha1.Backup) { record.Status.Parent = url })
}

func (s sender) update(ctx context.Context, edit func(*v1alpha1.Backup)) error {
	_, err := records.UpdateStatus(ctx, s.records.Backups(s.record.Namespace), v1alpha1.RefTo(s.record), func(record *v1alpha1.Backup) error {
		edit(record)
		return checkWanted(record)
	})
	return err
}

// finish follows the manifest. If the snapshot has gone, an earlier attempt has bookmarked it.
func (s sender) finish(ctx context.Context, m backup.Manifest) error {
	if err := s.pool.MoveBookmark(ctx, s.snapshot, s.at.BookmarkPrefix(), s.at.Name); err != nil && !errors.Is(err, zfs.ErrNotFound) {
		return err
	}
	defer s.sampleSoon()
	if err := s.pool.DestroySnapshot(ctx, s.snapshot); err != nil {
		return err
	}
	last := v1alpha1.LastBackup{URL: s.at.String(), Time: metav1.NewTime(m.Time)}
	source, err := s.source(ctx, s.record.Namespace, s.at.Volume, m.Volume.ID)
	if source != nil {
		_, err = records.UpdateStatus(ctx, s.records.Volumes(source.Namespace), v1alpha1.RefTo(source), func(volume *v1alpha1.Volume) error {
			if was := volume.Status.LastBackup; was == nil || !last.Time.Before(&was.Time) {
				volume.Status.LastBackup = &last
			}
			return nil
		})
	}
	if records.IgnoreNotFound(err) != nil {
		return err
	}
	return s.update(ctx, func(record *v1alpha1.Backup) {
		status := &record.Status
		status.Placement, status.Content = nil, new(m.Content())
		status.Time, status.Parent, status.StoredBytes = &last.Time, m.ParentURL(), m.Stream.Bytes
		phase.Set(record, v1alpha1.ReasonAvailable)
	})
}
