package chaos

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// thing is anything that could leak or be lost.
type thing struct {
	// text names whatever the thing belongs to.
	text string
	// fingerprint changes if the thing is tampered with. It is empty for one that may come and go.
	fingerprint string
	onHost      bool
}

// inventory holds things by "Kind/name". It is read from the API server,
// Temporal, S3, the disk and ZFS, and trusts no label, plan or code of Stowage's.
type inventory map[string]thing

// source adds to an inventory.
type source func(context.Context, inventory) error

// stocktaker lets those who wait at the same time share one reading of some sources.
type stocktaker struct {
	mu     sync.Mutex
	begun  time.Time
	latest inventory
}

// take adds a reading that was begun after the call.
func (s *stocktaker) take(ctx context.Context, found inventory, sources ...source) error {
	asked := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if begun := time.Now(); !s.begun.After(asked) {
		reading := inventory{}
		for _, list := range sources {
			if err := list(ctx, reading); err != nil {
				return err
			}
		}
		s.begun, s.latest = begun, reading
	}
	maps.Copy(found, s.latest)
	return nil
}

func (w *world) inventory(ctx context.Context, onHost bool) (inventory, error) {
	found := inventory{}
	err := w.clusterStock.take(ctx, found, w.listWorkflows, w.listObjects, w.listDirectories, w.listUploads, w.listBackups)
	if err == nil && onHost && w.host != nil {
		err = w.hostStock.take(ctx, found, w.listReservations, w.listHost)
	}
	return found, err
}

func (w *world) listObjects(ctx context.Context, found inventory) error {
	here := "/namespaces/" + w.Namespace
	paths := map[string]string{
		"Job":                   "/apis/batch/v1" + here + "/jobs",
		"Pod":                   "/api/v1" + here + "/pods",
		"PersistentVolumeClaim": "/api/v1" + here + "/persistentvolumeclaims",
		"PersistentVolume":      "/api/v1/persistentvolumes",
		"Secret":                "/api/v1/namespaces/" + w.keyNamespace + "/secrets",
		"VolumeAttachment":      "/apis/storage.k8s.io/v1/volumeattachments",
		"StatefulSet":           "/apis/apps/v1" + here + "/statefulsets",
		"ControllerRevision":    "/apis/apps/v1" + here + "/controllerrevisions",
		"Volume":                "/apis/stowage.dev/v1alpha1" + here + "/volumes",
		"Snapshot":              "/apis/stowage.dev/v1alpha1" + here + "/snapshots",
		"Backup":                "/apis/stowage.dev/v1alpha1" + here + "/backups",
		"VolumeSchedule":        "/apis/stowage.dev/v1alpha1" + here + "/volumeschedules",
		"VolumeMove":            "/apis/stowage.dev/v1alpha1" + here + "/volumemoves",
		"VolumeSet":             "/apis/stowage.dev/v1alpha1" + here + "/volumesets",
	}
	if w.host != nil {
		paths["VolumeSnapshot"] = "/apis/snapshot.storage.k8s.io/v1" + here + "/volumesnapshots"
		paths["VolumeSnapshotContent"] = "/apis/snapshot.storage.k8s.io/v1/volumesnapshotcontents"
	}
	for kind, path := range paths {
		body, err := w.Kube.CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
		var list struct {
			Items []struct {
				Metadata metav1.ObjectMeta
				Spec     json.RawMessage
			}
		}
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		if err != nil {
			return fmt.Errorf("list each %s: %w", kind, err)
		}
		for _, item := range list.Items {
			m := item.Metadata
			found[kind+"/"+m.Name] = thing{
				text: fmt.Sprint(m.Namespace, m.Labels, m.Annotations, string(item.Spec)),
				fingerprint: fmt.Sprintf("%s deleted=%v %v %v annotations=%.6x owners=%d spec=%.6x", m.UID, m.DeletionTimestamp, m.Finalizers, m.Labels,
					sha256.Sum256(fmt.Append(nil, m.Annotations)), len(m.OwnerReferences), sha256.Sum256(item.Spec)),
			}
		}
	}
	return nil
}

func (w *world) listDirectories(_ context.Context, found inventory) error {
	root := os.DirFS(filepath.Join(w.dir, "workspaces"))
	entries, err := fs.ReadDir(root, ".")
	for _, entry := range entries {
		sum := sha256.New()
		// A directory that is being removed has no fingerprint worth having.
		_ = fs.WalkDir(root, entry.Name(), func(name string, file fs.DirEntry, err error) error {
			if err == nil && file.Type().IsRegular() {
				content, _ := fs.ReadFile(root, name)
				fmt.Fprintln(sum, name, string(content))
			}
			return err
		})
		found["Directory/"+entry.Name()] = thing{text: w.Namespace, fingerprint: fmt.Sprintf("%.6x", sum.Sum(nil))}
	}
	return err
}

// listWorkflows leaves out sweeps, which keep coming and have a timeout.
func (w *world) listWorkflows(ctx context.Context, found inventory) error {
	open, err := w.Temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Running' AND WorkflowType != 'Sweep'"})
	for _, workflow := range open.GetExecutions() {
		found["Workflow/"+workflow.GetExecution().GetWorkflowId()] = thing{}
	}
	return err
}

func (w *world) listReservations(ctx context.Context, found inventory) error {
	owners, err := w.records.StorageNodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, owner := range owners.Items {
		for _, pool := range owner.Status.Pools {
			for _, held := range pool.Reservations {
				found[fmt.Sprintf("Reservation/%s/%s/%d", pool.Name, held.Volume, held.SizeBytes)] = thing{}
			}
		}
	}
	return nil
}

// datasetParent matches the parent of Stowage's datasets, which a pool gets with its first volume, and keeps.
var datasetParent = regexp.MustCompile(`^Dataset/[^/]+/csi$`)

func (w *world) listHost(ctx context.Context, found inventory) error {
	listing, err := w.sh(ctx, `datasets=$(zfs list -H -t all -o name,guid,dev.stowage:record,dev.stowage:uid,refquota,compression,mountpoint)
echo "$datasets" | while read -r line; do echo "Dataset/$line"; done
while read -r path clients; do echo "Export/$path served"; done </var/lib/nfs/etab
for path in /etc/exports.d/* /sys/kernel/config/nvmet/subsystems/*; do [ ! -e "$path" ] || echo "Export/$path served"; done
for path in /srv/tank/%s/imported/data; do [ ! -e $path ] || echo "File/$path $(md5sum <$path)"; done`, w.Namespace)
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		if datasetParent.MatchString(fields[0]) {
			continue
		}
		found[fields[0]] = thing{text: line, fingerprint: strings.Join(fields[1:], " "), onHost: true}
	}
	return err
}
