package ui

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/starter"
)

const (
	maxStorageRows = 500
	// sectionTimeout bounds a question that only a worker can answer.
	sectionTimeout = 10 * time.Second
)

// section is one table of the storage page. Each can fail alone.
type section[T any] struct {
	excerpt[T]
	// Problem says why there are no rows.
	Problem string
}

type storagePage struct {
	Pools     section[poolRow]
	Volumes   section[recordRow]
	Snapshots section[recordRow]
	Kept      section[api.KeptWorkspace]
	// Cache is nil unless it was asked for.
	Cache   *cacheSection
	Profile string
}

type cacheSection struct {
	section[api.CacheEntry]
	Bytes int64
	Notes []string
}

// recordRow is a volume or a snapshot.
type recordRow struct {
	v1alpha1.Ref
	standing
	// Detail is a volume's protocol, or the volume that a snapshot is of.
	Detail  string
	Bytes   int64
	Owner   string
	Created time.Time
}

// standing is a record's phase, and what holds it up.
type standing struct {
	Phase, Stall string
	Tone         tone
}

// storage lists the cache only for a POST, because that runs a Pod.
func (d *dashboard) storage(ctx context.Context, v visit) error {
	if !v.viewer.Identity().Admin {
		return problemf(http.StatusForbidden, "only admins may see storage; your own kept workspaces are on their tasks' pages")
	}
	content := storagePage{Profile: v.PostFormValue("profile")}
	brief, cancel := context.WithTimeout(ctx, sectionTimeout)
	defer cancel()
	var reads sync.WaitGroup
	reads.Go(func() { content.Pools = readSection(brief, d, v, d.pools) })
	reads.Go(func() { content.Volumes = readSection(brief, d, v, d.volumes) })
	reads.Go(func() { content.Snapshots = readSection(brief, d, v, d.snapshots) })
	reads.Go(func() { content.Kept = readSection(brief, d, v, v.keptByExpiry) })
	if v.Method == http.MethodPost {
		content.Cache = d.cache(ctx, v, content.Profile)
	}
	reads.Wait()
	return v.render(http.StatusOK, "storage", page{Title: "Storage", Section: "storage", Content: content})
}

func readSection[T any](ctx context.Context, d *dashboard, v visit, read func(context.Context) ([]T, error)) section[T] {
	rows, err := read(ctx)
	// Such an error may name any part of the installation, which an admin may know.
	if refusal, ok := errors.AsType[*api.PermanentError](err); ok {
		return section[T]{Problem: refusal.Message}
	} else if err != nil {
		return section[T]{Problem: d.explain(v, err).Message}
	}
	return section[T]{excerpt: firstOf(rows, maxStorageRows)}
}

func (d *dashboard) volumes(ctx context.Context) (rows []recordRow, _ error) {
	volumes, err := d.Client.ListVolumes(ctx, "")
	for _, volume := range volumes {
		rows = append(rows, newRecordRow(&volume, volume.Status.Conditions, volume.Status.Placement, string(volume.Spec.Protocol), volume.Spec.Size.Value()))
	}
	return troubledFirst(rows), err
}

func (d *dashboard) snapshots(ctx context.Context) (rows []recordRow, _ error) {
	snapshots, err := d.Client.ListSnapshots(ctx, "")
	for _, snapshot := range snapshots {
		content := cmp.Or(snapshot.Status.Content, &v1alpha1.Content{})
		rows = append(rows, newRecordRow(&snapshot, snapshot.Status.Conditions, snapshot.Status.Placement, content.Volume, content.Size.Value()))
	}
	return troubledFirst(rows), err
}

func newRecordRow(record metav1.Object, conditions []metav1.Condition, at *v1alpha1.Placement, detail string, bytes int64) recordRow {
	return recordRow{
		Ref: v1alpha1.RefTo(record), standing: standingOf(conditions), Detail: detail, Bytes: bytes,
		Owner: cmp.Or(at, &v1alpha1.Placement{}).Owner, Created: record.GetCreationTimestamp().Time,
	}
}

func standingOf(conditions []metav1.Condition) standing {
	s := standing{Phase: v1alpha1.ReasonCreating, Tone: toneWaiting}
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil {
		if s.Phase = ready.Reason; ready.Status == metav1.ConditionTrue {
			s.Tone = toneGood
		}
	}
	if stalled := meta.FindStatusCondition(conditions, v1alpha1.ConditionStalled); stalled != nil && stalled.Status == metav1.ConditionTrue {
		s.Stall, s.Tone = stalled.Message, toneBad
	}
	return s
}

// troubledFirst keeps the rows that need a look on the page, however many others there are.
func troubledFirst(rows []recordRow) []recordRow {
	order := []tone{toneBad, toneWaiting, toneGood}
	slices.SortStableFunc(rows, func(a, b recordRow) int { return slices.Index(order, a.Tone) - slices.Index(order, b.Tone) })
	return rows
}

func (v visit) keptByExpiry(ctx context.Context) ([]api.KeptWorkspace, error) {
	kept, err := v.viewer.ListKept(ctx)
	slices.SortFunc(kept, func(a, b api.KeptWorkspace) int { return a.Until.Compare(b.Until) })
	return kept, err
}

func (d *dashboard) cache(ctx context.Context, v visit, profile string) *cacheSection {
	var result starter.CacheResult
	cache := cacheSection{section: readSection(ctx, d, v, func(ctx context.Context) (_ []api.CacheEntry, err error) {
		result, err = d.Client.ListCache(ctx, profile)
		return result.Entries, err
	})}
	cache.Notes = result.Notes
	for _, entry := range result.Entries {
		cache.Bytes += entry.Bytes
	}
	return &cache
}
