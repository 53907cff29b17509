package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/keys"
	"github.com/stowage-dev/stowage/tests/seaweed"
)

const testChunk = 1000

// fixture is a folder of a real S3 server.
type fixture struct {
	*Bucket
	t    *testing.T
	root Folder
}

func open(t *testing.T, server *seaweed.Server, root Folder, secret string) fixture {
	t.Helper()
	secrets := fake.NewClientset(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "keys", Name: "s3"},
		Data:       map[string][]byte{"AWS_ACCESS_KEY_ID": []byte(seaweed.AccessKey + "\n"), "AWS_SECRET_ACCESS_KEY": []byte(secret)},
	}).CoreV1()
	store := &v1alpha1.BackupStore{Spec: v1alpha1.BackupStoreSpec{Endpoint: server.URL, Region: seaweed.Region, CredentialsSecret: "s3"}}
	bucket, err := Open(t.Context(), keys.Store{SecretsGetter: secrets, Namespace: "keys"}, store, root, Retries{Window: time.Minute})
	require.NoError(t, err)
	t.Cleanup(bucket.Close)
	bucket.chunkBytes = testChunk
	return fixture{Bucket: bucket, t: t, root: root}
}

func (f fixture) at(volume string, second int) Address {
	return Address{Root: f.root, Namespace: "lab", Volume: volume, Name: nameAt(second)}
}

func randomBytes(seed byte, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content) // It never fails.
	return content
}

func ignore(int64) {}

func manifestAt(at Address, parent string) Manifest {
	return Manifest{At: at, ID: someID, GUID: 1, Parent: parent, Volume: Volume{ID: someID, Protocol: v1alpha1.NFS, Bytes: 1 << 20}}
}

func (f fixture) store(at Address, parent string, content []byte) Manifest {
	f.t.Helper()
	chunks, err := f.Upload(f.t.Context(), at, bytes.NewReader(content), ignore)
	require.NoError(f.t, err)
	m, err := f.Finish(f.t.Context(), manifestAt(at, parent), chunks)
	require.NoError(f.t, err)
	return m
}

func (f fixture) names(at Address) []string {
	f.t.Helper()
	objects, _, err := f.list(f.t.Context(), at.Folder())
	require.NoError(f.t, err)
	return slices.Sorted(maps.Keys(objects))
}

func TestOnARealServer(t *testing.T) {
	server, err := seaweed.Start()
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	require.NoError(t, server.Admin.MakeBucket(t.Context(), "backups", minio.MakeBucketOptions{}))
	for i, test := range []struct {
		name string
		run  func(*testing.T, fixture)
	}{
		{"a stream of any length reads back", testRoundTrip},
		{"a broken stream does not count, and the next attempt keeps only its own chunks", testResume},
		{"a damaged or missing object is named", testDamage},
		{"a list has each finished backup once", testPages},
		{"the newest backup is that of one volume", testNewest},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.run(t, open(t, server, Folder{Bucket: "backups", Path: fmt.Sprint("case", i)}, seaweed.SecretKey))
		})
	}
	t.Run("wrong credentials and a missing bucket are refusals", func(t *testing.T) {
		root := Folder{Bucket: "backups"}
		assert.ErrorIs(t, open(t, server, root, "wrong").Reach(t.Context(), root), api.ReasonForbidden)
		root.Bucket = "absent"
		f := open(t, server, root, seaweed.SecretKey)
		assert.True(t, Absent(f.Reach(t.Context(), root)))
		assert.NoError(t, f.Remove(t.Context(), f.at("data", 0)))
	})
}

func testRoundTrip(t *testing.T, f fixture) {
	for i, size := range []int{1, testChunk - 1, testChunk, testChunk + 1, 20 * testChunk} {
		content, at := randomBytes(byte(i), size), f.at("data", i)
		written := f.store(at, "", content)
		chain, err := f.Chain(t.Context(), at)
		require.NoError(t, err)
		require.Equal(t, []Manifest{written}, chain)
		var read bytes.Buffer
		require.NoError(t, f.Download(t.Context(), chain[0], &read, ignore))
		assert.Equal(t, content, read.Bytes())
		require.NoError(t, f.Remove(t.Context(), at))
		assert.Empty(t, f.names(at))
	}
}

func testResume(t *testing.T, f fixture) {
	at, content, broken := f.at("data", 0), randomBytes(0, 5*testChunk), errors.New("the stream broke off")
	_, err := f.Upload(t.Context(), at, io.MultiReader(bytes.NewReader(content[:3*testChunk+10]), iotest.ErrReader(broken)), ignore)
	require.ErrorIs(t, err, broken)
	earlier := f.names(at)
	require.Len(t, earlier, 3)
	_, err = f.Newest(t.Context(), f.root)
	require.True(t, Absent(err), err)

	content[testChunk] ^= 1
	m := f.store(at, "", content)
	assert.Len(t, f.names(at), 5+2)
	assert.NotContains(t, f.names(at), earlier[1])
	var read bytes.Buffer
	require.NoError(t, f.Download(t.Context(), m, &read, ignore))
	assert.Equal(t, content, read.Bytes())
}

func testDamage(t *testing.T, f fixture) {
	ctx, content := t.Context(), randomBytes(0, 10*testChunk)
	full := f.store(f.at("data", 0), "", content)
	added := f.store(f.at("data", 1), full.At.Name, content[:1])
	chunk := f.names(full.At)[1+3]

	require.NoError(t, f.put(ctx, full.At.Folder(), chunk, randomBytes(1, testChunk)))
	var read bytes.Buffer
	assert.ErrorContains(t, f.Download(ctx, full, &read, ignore), full.At.String()+"/"+chunk+" is damaged")
	assert.Equal(t, content[:3*testChunk], read.Bytes(), "nothing unchecked is passed on")

	require.NoError(t, f.delete(ctx, full.At, chunk))
	_, err := f.Chain(ctx, added.At)
	assert.ErrorContains(t, err, chunk+" is missing")

	dependant, err := f.Dependant(ctx, full.At)
	require.NoError(t, err)
	assert.Equal(t, added.At.String(), dependant)
	require.NoError(t, f.Remove(ctx, full.At))
	_, err = f.Chain(ctx, added.At)
	assert.ErrorContains(t, err, full.At.String()+"/manifest.json")

	f.store(full.At, added.At.Name, content[:1])
	_, err = f.Chain(ctx, added.At)
	assert.ErrorContains(t, err, "does not lead back to a full backup")
}

func testPages(t *testing.T, f fixture) {
	var want []string
	var group errgroup.Group
	group.SetLimit(smallAtOnce)
	// As plain text, the keys of the second volume come before those of the first.
	for _, volume := range []string{"data", "data-2"} {
		for second := range PageSize/2 + 5 {
			at := f.at(volume, second)
			want = append(want, at.String())
			group.Go(func() error { return f.put(t.Context(), at.Folder(), manifestFile, []byte(documented(t))) })
		}
	}
	require.NoError(t, group.Wait())
	require.NoError(t, f.put(t.Context(), f.at("data", 1000).Folder(), "chunk-00000000-00", []byte("unfinished")))
	require.NoError(t, f.put(t.Context(), f.at("data", 0).Folder(), manifestFile, []byte("{")))

	var all []api.StoredBackup
	for after, pages := "", 0; pages == 0 || after != ""; pages++ {
		page, err := f.List(t.Context(), f.root, after)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.Items), PageSize)
		all, after = append(all, page.Items...), page.Next
	}
	var got []string
	for i, item := range all {
		got = append(got, item.URL)
		assert.Equal(t, i == 0, item.Problem != "", item)
	}
	assert.Equal(t, want, got)
}

func testNewest(t *testing.T, f fixture) {
	f.store(f.at("data", 0), "", []byte("older"))
	newest := f.store(f.at("data", 1), "", []byte("newest"))
	require.NoError(t, f.put(t.Context(), f.at("data", 2).Folder(), "chunk-00000000-00", []byte("unfinished")))
	f.store(Address{Root: newest.At.VolumeFolder(), Namespace: "stranger", Volume: "data", Name: nameAt(3)}, "", []byte("theirs"))
	for _, folder := range []Folder{f.root, newest.At.VolumeFolder(), newest.At.Folder()} {
		found, err := f.Newest(t.Context(), folder)
		require.NoError(t, err)
		assert.Equal(t, newest, found)
	}
	f.store(f.at("other", 0), "", []byte("other"))
	_, err := f.Newest(t.Context(), f.root)
	assert.ErrorContains(t, err, "several volumes")
}
