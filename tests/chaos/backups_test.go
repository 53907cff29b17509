package chaos

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

const backupsFolder = "backups"

func (w *world) backupsURL() string { return "s3://" + w.bucket + "/" + backupsFolder }

// listBackups adds each object of a backup, finished or not.
func (w *world) listBackups(ctx context.Context, found inventory) error {
	for object := range w.s3.ListObjectsIter(ctx, w.bucket, minio.ListObjectsOptions{Prefix: backupsFolder + "/", Recursive: true}) {
		if object.Err != nil {
			return fmt.Errorf("list the backups: %w", object.Err)
		}
		// SeaweedFS may list a folder that has become empty.
		if object.Size > 0 {
			found["Object/"+object.Key] = thing{}
		}
	}
	return ctx.Err()
}

func backupAndRestore(r *trial) {
	source, removeSource := r.create(v1alpha1.VolumeSpec{Encrypted: true})
	_, err := r.sh(r.t.Context(), "echo %s >%s/data", r.mark, source.Status.ExportPath)
	require.NoError(r.t, err)
	// The mark in the URL tells whose the listing is.
	to := r.backupsURL() + "/" + r.name()
	request := api.BackupRequest{Ref: r.ref(r.name()), Spec: v1alpha1.BackupSpec{Volume: source.Name, To: to}}
	r.must(func(ctx context.Context) error {
		_, err := r.Client.CreateBackup(ctx, request)
		return err
	})
	removeSource()
	r.call(api.WorkflowListBackups, api.BackupQuery{URL: to})
	restored, removeRestored := r.create(v1alpha1.VolumeSpec{Backup: to})
	data, err := r.sh(r.t.Context(), "cat %s/data", restored.Status.ExportPath)
	require.NoError(r.t, err)
	require.Equal(r.t, r.mark, data, "a backup outlives its volume and its volume's key")
	removeRestored()
	r.must(func(ctx context.Context) error { return r.Client.DeleteBackup(ctx, request.Ref) })
}

// refusedBackup fails once it has a snapshot and a key, since its store takes no writes.
func refusedBackup(r *trial) {
	target, err := url.Parse(r.Lab.S3URL)
	require.NoError(r.t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	endpoint := serve(r.t, r.Lab, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPut {
			refuseAsS3(w, request, http.StatusForbidden)
		} else {
			forward.ServeHTTP(w, request)
		}
	}))
	name := r.name()
	r.Apply(r.t, fmt.Sprintf(`---
{apiVersion: stowage.dev/v1alpha1, kind: BackupStore, metadata: {name: %s},
spec: {endpoint: %q, region: us-east-1, credentialsSecret: lab-s3, bucket: %s, prefix: %s/%[1]s}}`, name, endpoint, r.bucket, backupsFolder))
	source, remove := r.create(v1alpha1.VolumeSpec{Encrypted: true})
	request := api.BackupRequest{Ref: r.ref(name), Spec: v1alpha1.BackupSpec{Volume: source.Name, To: r.backupsURL() + "/" + name}}
	r.must(func(ctx context.Context) error {
		_, err := r.Client.CreateBackup(ctx, request)
		return refused(err, "AccessDenied")
	})
	remove()
}

// backUp copies a volume to the bucket, and restores that.
func (l *life) backUp(ctx context.Context, volume string) {
	ref, to := l.ref(volume+"-backup"), l.backupsURL()+"/"+volume
	done, stands := l.operate(ctx, api.BackupWorkflowID(ref, "create"), api.WorkflowCreateBackup,
		api.BackupRequest{Ref: ref, Spec: v1alpha1.BackupSpec{Volume: volume, To: to}}, func(ctx context.Context) error {
			_, err := l.records.Backups(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
			return err
		})
	if stands {
		l.deletions = append(l.deletions, deletion{ref.Name, func(ctx context.Context) { l.deleteBackup(ctx, ref.Name) }})
	}
	if done {
		l.restore(ctx, volume+"-restored", to, l.sums[volume])
	}
}

func (l *life) restore(ctx context.Context, name, from, sum string) {
	if l.create(ctx, name, v1alpha1.VolumeSpec{Backup: from}) {
		l.sums[name] = sum
	}
}

func (l *life) deleteBackup(ctx context.Context, name string) {
	l.operate(ctx, api.BackupWorkflowID(l.ref(name), "delete"), api.WorkflowDeleteBackup, l.ref(name), nil)
}
