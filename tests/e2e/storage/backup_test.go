package storage

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/backup"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func dataOf(volume *v1alpha1.Volume) string {
	if volume.Spec.Protocol == v1alpha1.NVMe {
		return "/dev/zvol/" + volume.Status.Dataset
	}
	return volume.Status.ExportPath + "/data"
}

// scribble overwrites the start of a volume's data with random bytes, and returns what checksum does.
func (n *tenant) scribble(volume *v1alpha1.Volume, kibibytes int) string {
	n.t.Helper()
	return n.sh("dd if=/dev/urandom of=%[1]s bs=128K count=%[2]d iflag=fullblock conv=fsync,notrunc status=none; md5sum <%[1]s", dataOf(volume), kibibytes/128)
}

// checksum drops what the host has cached of a zvol, which a rollback does not. The NVMe target reads past that cache.
func (n *tenant) checksum(volume *v1alpha1.Volume) string {
	n.t.Helper()
	return n.sh("[ ! -b %[1]s ] || blockdev --flushbufs %[1]s; md5sum <%[1]s", dataOf(volume))
}

func (n *tenant) restore(url, name string, flags ...string) *v1alpha1.Volume {
	n.t.Helper()
	return n.made(append([]string{"backup", "restore", url, name, "--no-claim"}, flags...)...)
}

func (n *tenant) assertNoDatasetOf(volume *v1alpha1.Volume) {
	n.t.Helper()
	assert.NotContains(n.t, strings.Join(n.datasets(), " "), string(volume.UID))
}

func (n *tenant) declareRestore(name, url, more string) {
	n.t.Helper()
	n.apply(fmt.Sprintf(`---
{apiVersion: stowage.dev/v1alpha1, kind: Volume, metadata: {name: %s, annotations: {%s: new}}, spec: {backup: %q, %s}}`,
		name, api.AnnotationDatasetID, url, more))
}

func failedWith(text string) func(*assert.CollectT, *v1alpha1.Volume) {
	return func(c *assert.CollectT, volume *v1alpha1.Volume) {
		assert.Equal(c, v1alpha1.ReasonFailed, phase.Of(volume))
		stalled(text)(c, volume)
	}
}

func TestABackupHoldsWhatChangedAndRestoresAtEachPoint(t *testing.T) {
	n := together(t)
	b := n.bucket()
	volume := n.create("data", "16Mi", v1alpha1.VolumeSpec{})
	before := n.scribble(volume, 2048)
	first := b.backUp("data")
	after := n.scribble(volume, 128)
	second := b.backUp("data")

	assert.Empty(t, first.Status.Parent)
	assert.Equal(t, first.Status.URL, second.Status.Parent)
	assert.Less(t, second.Status.StoredBytes, first.Status.StoredBytes/8)
	assert.Equal(t, second.Status.URL, n.volume("data").Status.LastBackup.URL)
	assert.Equal(t, []string{first.Status.URL, second.Status.URL}, b.listed())
	assert.Equal(t, "bookmark", n.sh("zfs list -H -o type -t snapshot,bookmark -d1 %s", volume.Status.Dataset), "a backup keeps no data on the host")

	older, newest := n.restore(first.Status.URL, "older"), n.restore(b.url, "newest", "--size", "32Mi")
	assert.Equal(t, before, n.checksum(older))
	assert.Equal(t, after, n.checksum(newest))
	assert.Equal(t, fmt.Sprintf("33554432\n0\noff\noff\noff\n%s", newest.UID),
		n.sh("zfs get -Hp -r -o value refquota,quota,setuid,devices,sharenfs,dev.stowage:uid %s", newest.Status.Dataset))

	assert.Contains(t, n.refused("backup", "delete", first.Name), second.Status.URL+" needs "+first.Status.URL)
	n.stowage("backup", "delete", second.Name)
	assert.Equal(t, first.Status.URL, n.volume("data").Status.LastBackup.URL)
	n.succeeded(n.kubectl("", "delete", "backups.stowage.dev", first.Name))
	assert.Equal(t, b.keys(first.Status.URL), b.keys(b.url))
	assert.Equal(t, []string{first.Status.URL}, b.listed(), "a backup outlives its record")
}

func TestBackupsOfAnEncryptedCloneNeedOnlyTheBucketAndTheKey(t *testing.T) {
	n := together(t)
	b := n.bucket()
	origin := n.create("origin", "8Mi", v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Raw: true, Encrypted: true, Owner: alpha})
	n.sh("yes in the clear | head -c 2M | dd of=%s conv=fsync status=none", dataOf(origin))
	clone := n.made("volume", "clone", "origin", "clone", "--no-claim")
	first := b.backUp("clone")
	sum := n.scribble(clone, 128)
	// A node does this before it first writes.
	_, err := records.UpdateStatus(n.ctx(), n.records.Volumes(n.Namespace), n.ref("clone"), func(volume *v1alpha1.Volume) error {
		volume.Status.Blank = false
		return nil
	})
	require.NoError(t, err)
	second := b.backUp("clone")
	require.Equal(t, first.Status.URL, second.Status.Parent)

	saved, err := n.secret(clone.Status.Key)
	require.NoError(t, err)
	for _, key := range b.keys(b.url) {
		content := b.get(key)
		assert.False(t, bytes.Contains(content, saved.Data[v1alpha1.KeyField]) || bytes.Contains(content, []byte("in the clear")), key)
	}
	for _, id := range []string{api.BackupWorkflowID(v1alpha1.RefTo(second), "create"), api.BackupDriverID(v1alpha1.RefTo(second))} {
		assert.NotContains(t, string(n.history(id)), n.Lab.S3Secret)
	}

	// All that the cluster and the pool had is lost.
	n.stowage("volume", "delete", "clone")
	n.stowage("volume", "delete", "origin")
	n.lose("backups.stowage.dev/"+first.Name, "backups.stowage.dev/"+second.Name)
	secrets := n.Kube.CoreV1().Secrets(saved.Namespace)
	for _, copied := range []*v1alpha1.Backup{first, second} {
		require.NoError(t, secrets.Delete(n.ctx(), copied.Status.Key.Name, metav1.DeleteOptions{}))
	}
	n.assertNoDatasetOf(clone)
	n.assertNoDatasetOf(origin)

	elsewhere := newTenant(t)
	assert.Contains(t, elsewhere.refused("backup", "restore", b.url, "data"), "put your copy of the Secret "+saved.Name+" in the namespace "+saved.Namespace)
	putKey := func(key []byte) {
		_, err := secrets.Create(n.ctx(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: saved.Name}, Data: map[string][]byte{v1alpha1.KeyField: key}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	putKey(bytes.Repeat([]byte{1}, 32))
	assert.Contains(t, elsewhere.refused("backup", "restore", first.Status.URL, "data"), saved.Name+" does not hold the key")
	assert.Empty(t, elsewhere.volumeNames())
	require.NoError(t, secrets.Delete(n.ctx(), saved.Name, metav1.DeleteOptions{}))
	putKey(saved.Data[v1alpha1.KeyField])
	n.cleanup(func(ctx context.Context) error { return secrets.Delete(ctx, saved.Name, metav1.DeleteOptions{}) })

	restored := elsewhere.restore(b.url, "data", "--pool", "vault")
	assert.Equal(t, sum, n.checksum(restored))
	assert.Equal(t, "aes-256-gcm\n-", n.property(restored.Status.Dataset, "encryption,origin"))
	assert.False(t, restored.Status.Blank, "it must never be formatted")
	assert.True(t, elsewhere.restore(first.Status.URL, "blank", "--size", "9Mi").Status.Blank)

	// That Secret does not say that it is this namespace's, so only an operator may use it.
	n.declareRestore("declared", second.Status.URL, "size: 8Mi, protocol: nvme, raw: true, encrypted: true")
	n.awaitVolume("declared", failedWith("is not this namespace's"))
}

func TestBackupsThatAreDamagedFailByNameAndLeaveNoVolume(t *testing.T) {
	n := together(t)
	b := n.bucket()
	volume := n.create("data", "8Mi", v1alpha1.VolumeSpec{})
	n.scribble(volume, 256)
	first := b.backUp("data")
	n.scribble(volume, 128)
	second := b.backUp("data")

	chunk := b.firstChunk(second)
	content := b.get(chunk)
	content[len(content)/2] ^= 1
	b.put(chunk, content)
	n.declareRestore("damaged", second.Status.URL, "size: 8Mi")
	n.assertNoDatasetOf(n.awaitVolume("damaged", failedWith(chunk+" is damaged")))

	chunk = b.firstChunk(first)
	require.NoError(t, b.s3.RemoveObject(n.ctx(), b.name, chunk, minio.RemoveObjectOptions{}))
	assert.Contains(t, n.refused("backup", "restore", b.url, "missing"), chunk+" is missing")
	assert.ElementsMatch(t, []string{"data", "damaged"}, n.volumeNames())
	third := b.backUp("data")
	assert.Empty(t, third.Status.Parent, "nothing is added to a broken chain")

	// The checksums are right, and the stream would set a mountpoint.
	dir := n.Dir(t)
	other := "tank/" + n.Namespace
	n.destroyAfterwards(other)
	guid := n.sh("zfs create -o canmount=off -o mountpoint=/srv/tank/%[1]s-moved %[2]s; zfs snapshot %[2]s@a; zfs send -p %[2]s@a >%[3]s/stream; zfs get -Hpo value guid %[2]s@a", n.Namespace, other, dir)
	b.replaceStream(third, guid, []byte(harness.ReadFiles(t, dir)["stream"]))
	n.declareRestore("forged", third.Status.URL, "size: 8Mi")
	n.assertNoDatasetOf(n.awaitVolume("forged", failedWith("carries properties")))
}

// replaceStream rewrites a backup as the format describes.
func (b bucket) replaceStream(of *v1alpha1.Backup, guid string, stream []byte) {
	b.t.Helper()
	folder, sum := path.Dir(b.firstChunk(of)), sha256.Sum256(stream)
	name := fmt.Sprintf("chunk-00000000-%x", sum[:8])
	sums := fmt.Appendf(nil, "%x  %s\n", sum, name)
	var m backup.Manifest
	require.NoError(b.t, json.Unmarshal(b.get(folder+"/manifest.json"), &m))
	m.GUID, _ = strconv.ParseUint(guid, 10, 64)
	m.Stream.Bytes, m.Stream.SumsSHA256 = int64(len(stream)), fmt.Sprintf("%x", sha256.Sum256(sums))
	manifest, err := json.Marshal(m)
	require.NoError(b.t, err)
	b.put(folder+"/"+name, stream)
	b.put(folder+"/SHA256SUMS", sums)
	b.put(folder+"/manifest.json", manifest)
}

func TestBackupsThatAreDeclaredStayInTheirNamespaceAndRestoreByHand(t *testing.T) {
	n := together(t)
	b := n.bucket()
	volume := n.create("data", "8Mi", v1alpha1.VolumeSpec{Claim: &v1alpha1.VolumeClaim{Name: "claim"}})
	declare := func(name, more string) {
		n.apply(fmt.Sprintf(`---
{apiVersion: stowage.dev/v1alpha1, kind: Backup, metadata: {name: %s}, spec: {claim: claim, deletionPolicy: Delete, %s}}`, name, more))
	}
	finished := func(c *assert.CollectT, backup *v1alpha1.Backup) {
		assert.True(c, backup.Finished(), "%+v", backup.Status)
	}
	n.scribble(volume, 256)
	declare("first", "to: "+b.url)
	first := n.awaitBackup("first", finished)
	sum := n.scribble(volume, 128)
	declare("second", "to: "+b.url)
	second := n.awaitBackup("second", finished)

	n.declareRestore("own", second.Status.URL, "size: 8Mi")
	assert.Equal(t, sum, n.checksum(n.awaitVolume("own", available)))
	n.declareRestore("small", second.Status.URL, "size: 4Mi")
	n.awaitVolume("small", failedWith("at least the backup's, which is 8Mi"))
	stranger := newTenant(t)
	stranger.declareRestore("theirs", second.Status.URL, "size: 8Mi")
	assert.Nil(t, stranger.awaitVolume("theirs", failedWith("is another namespace's")).Status.Placement)

	assert.Contains(t, n.refused("backup", "create", "data", "--to", "s3://"+b.name+"-absent"), "does not exist")
	assert.Contains(t, n.refused("backup", "create", "data", "--to", "file://"+n.Lab.Files), "must be like s3://bucket/folder")
	assert.Contains(t, n.refused("backup", "create", "data", "--to", "s3://"+strings.TrimPrefix(n.Lab.PodS3URL, "http://")+"/"+b.name), "must be like s3://bucket/folder")
	assert.Contains(t, n.refused("backup", "create", "absent", "--to", b.url), "not found")

	// The manual's own script, on a copy of the folders.
	dir := n.Dir(t)
	for _, key := range b.keys(b.url) {
		harness.WriteFiles(t, dir, map[string]string{path.Base(path.Dir(key)) + "/" + path.Base(key): string(b.get(key))})
	}
	manual, err := os.ReadFile(filepath.Join("..", "..", "..", "docs", "backup-format.md"))
	require.NoError(t, err)
	script := regexp.MustCompile("(?s)```sh\n(receive\\(\\) .*?\n\\))\n").FindSubmatch(manual)
	require.NotNil(t, script)
	byHand := "tank/" + n.Namespace
	n.destroyAfterwards(byHand)
	assert.Equal(t, sum, n.sh("cd %[1]s\n%[2]s\nreceive %[3]s %[4]s >&2; zfs mount %[4]s; md5sum </srv/%[4]s/data", dir, script[1], path.Base(second.Status.URL), byHand))

	n.succeeded(n.kubectl("", "delete", "volumes.stowage.dev", "--all"))
	require.NoError(t, n.Kube.CoreV1().Namespaces().Delete(n.ctx(), n.Namespace, metav1.DeleteOptions{}))
	n.eventually(func(c *assert.CollectT) {
		left, err := n.records.Backups(n.Namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		assert.Empty(c, left.Items)
	})
	assert.Equal(t, []string{first.Status.URL, second.Status.URL}, b.listed(), "a backup outlives its namespace, whatever its policy")
}

func waitingForTheBucket(c *assert.CollectT, record phase.Record) {
	assert.Contains(c, phase.Description(record), "the server answered 503")
}

func TestBackupsThatAreCanceledLeaveNothing(t *testing.T) {
	n := together(t)
	b := n.bucket()
	g := b.gate()
	volume := n.create("data", "32Mi", v1alpha1.VolumeSpec{Encrypted: true})
	n.scribble(volume, 17<<10)
	g.set(onlyFirstChunks)
	// stop cancels an operation, and waits for its undo.
	start := func(id string, operation func(context.Context) error) (stop func()) {
		ctx, cancel := context.WithCancel(n.ctx())
		ended := make(chan error, 1)
		go func() { ended <- operation(ctx) }()
		return func() {
			cancel()
			require.ErrorIs(t, <-ended, context.Canceled)
			require.ErrorContains(t, n.Temporal.GetWorkflow(n.ctx(), id, "").Get(n.ctx(), nil), "canceled")
		}
	}

	stop := start(api.BackupWorkflowID(n.ref("halted"), "create"), func(ctx context.Context) error {
		_, err := n.Client.CreateBackup(ctx, api.BackupRequest{Ref: n.ref("halted"), Spec: v1alpha1.BackupSpec{Volume: "data", To: b.url}})
		return err
	})
	halted := n.awaitBackup("halted", func(c *assert.CollectT, backup *v1alpha1.Backup) {
		waitingForTheBucket(c, backup)
		assert.Contains(c, phase.Description(backup), "copied 16 MiB of about 17 MiB")
	})
	assert.Contains(t, n.refused("volume", "rollback", "data", "any", "--yes"), "the backup halted of "+n.Namespace+"/data is under way")
	assert.Len(t, b.keys(b.url), 1)
	assert.Empty(t, b.listed(), "a backup counts only once its manifest is written")
	stop()
	assert.Empty(t, b.keys(b.url))
	assert.Empty(t, n.sh("zfs list -H -o name -t snapshot,bookmark -d1 %s", volume.Status.Dataset))
	_, err := n.secret(halted.Status.Key)
	assert.True(t, apierrors.IsNotFound(err), err)

	g.set(nil)
	whole := b.backUp("data")
	g.set(onlyFirstChunks)
	stop = start(api.VolumeWorkflowID(n.ref("half"), "create"), func(ctx context.Context) error {
		_, err := n.Client.RestoreBackup(ctx, b.url, api.VolumeRequest{Ref: n.ref("half")})
		return err
	})
	half := n.awaitVolume("half", func(c *assert.CollectT, volume *v1alpha1.Volume) {
		waitingForTheBucket(c, volume)
		assert.Contains(c, phase.Description(volume), "copied 16 MiB")
	})
	assert.Contains(t, n.refused("backup", "delete", whole.Name), "a volume is being restored from")
	stop()
	assert.Equal(t, []string{"data"}, n.volumeNames())
	n.assertNoDatasetOf(half)
}

func TestBackupsAndRestoresResumeAfterAPowerCut(t *testing.T) {
	n := alone(t)
	b := n.bucket()
	g := b.gate()
	small, large := n.create("small", "8Mi", v1alpha1.VolumeSpec{Encrypted: true}), n.create("large", "32Mi", v1alpha1.VolumeSpec{})
	n.scribble(small, 256)
	full := b.backUp("small")
	smallSum, largeSum := n.scribble(small, 128), n.scribble(large, 17<<10)
	added := b.backUp("small")
	held := b.firstChunk(added)
	g.set(func(key string) bool { return onlyFirstChunks(key) && key != held })

	n.declareRestore("restored", added.Status.URL, "size: 8Mi, encrypted: true")
	n.apply(fmt.Sprintf(`---
{apiVersion: stowage.dev/v1alpha1, kind: Backup, metadata: {name: large}, spec: {volume: large, to: %q}}`, b.url))
	n.awaitVolume("restored", func(c *assert.CollectT, volume *v1alpha1.Volume) { waitingForTheBucket(c, volume) })
	n.awaitBackup("large", func(c *assert.CollectT, backup *v1alpha1.Backup) {
		waitingForTheBucket(c, backup)
		assert.Contains(c, phase.Description(backup), "copied 16 MiB")
	})
	n.scribble(large, 128)
	require.NoError(t, n.host.PowerCut(n.ctx()))
	g.set(nil)

	resumed := n.awaitBackup("large", func(c *assert.CollectT, backup *v1alpha1.Backup) {
		assert.True(c, backup.Finished(), "%+v", backup.Status)
	})
	assert.Equal(t, 1, g.count(http.MethodPut, b.firstChunk(resumed)), "a chunk is stored once")
	assert.Equal(t, smallSum, n.checksum(n.awaitVolume("restored", available)))
	assert.Equal(t, 1, g.count(http.MethodGet, b.firstChunk(full)), "a backup of the chain is received once")
	assert.Equal(t, largeSum, n.checksum(n.restore(resumed.Status.URL, "copy")), "a backup shows the moment at which it began")
}
