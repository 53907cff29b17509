package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
)

const someID = "04203e74-c4f1-4de0-8b91-96ad425e85c0"

func nameAt(second int) string { return NewName(time.Unix(1_800_000_000+int64(second), 0), someID) }

func TestAURLNamesABucketAndNeverAServerOrAFile(t *testing.T) {
	for url, want := range map[string]Folder{"s3://abc": {Bucket: "abc"}, "s3://abc/": {Bucket: "abc"}, "s3://a.b-c/x/y_1/": {Bucket: "a.b-c", Path: "x/y_1"}} {
		folder, err := ParseFolder(url)
		require.NoError(t, err, url)
		assert.Equal(t, want, folder)
	}
	for _, url := range []string{
		"", "/tmp", "file:///tmp", "http://localhost/abc", "gs://abc", "s3://", "s3://localhost:9000/abc", "s3://key:hush@abc/x",
		"s3://abc/../x", "s3://abc/x//y", "s3://abc/x?hush", "s3://abc/x%2Fy", "s3://abc/x\n", "s3://ABC",
	} {
		_, err := ParseFolder(url)
		require.True(t, Unusable(err), url)
		assert.NotContains(t, err.Error(), "hush")
	}
}

func TestNoRootPutsABackupInAnotherNamespace(t *testing.T) {
	part := rapid.SampledFrom([]string{"a", "b", "data", nameAt(0), nameAt(1)})
	rapid.Check(t, func(t *rapid.T) {
		root, err := ParseFolder("s3://abc/" + strings.Join(rapid.SliceOfN(part, 0, 5).Draw(t, "root"), "/"))
		require.NoError(t, err)
		written := Address{Root: root, Namespace: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "namespace"), Volume: "data", Name: nameAt(2)}
		read, err := ParseAddress(written.String())
		require.NoError(t, err)
		assert.Equal(t, written, read)
	})
}

func TestTheStoreThatAllowsTheLeastIsChosen(t *testing.T) {
	store := func(name string, spec v1alpha1.BackupStoreSpec) v1alpha1.BackupStore {
		return v1alpha1.BackupStore{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	}
	stores := []v1alpha1.BackupStore{
		store("any", v1alpha1.BackupStoreSpec{Namespaces: []string{"admin"}}),
		store("bucket", v1alpha1.BackupStoreSpec{Bucket: "abc", Namespaces: []string{"admin", "lab"}}),
		store("folder", v1alpha1.BackupStoreSpec{Bucket: "abc", Prefix: "x"}),
	}
	for _, c := range []struct{ url, namespace, want string }{
		{"s3://abc/x", "other", "folder"}, {"s3://abc/x/y", "admin", "folder"}, {"s3://abc/xy", "lab", "bucket"}, {"s3://abc", AnyNamespace, "bucket"},
		{"s3://def/x", "admin", "any"}, {"s3://abc/xy", "other", ""}, {"s3://abc", "other", ""}, {"s3://def/x", "lab", ""},
	} {
		folder, err := ParseFolder(c.url)
		require.NoError(t, err)
		if chosen, err := ChooseStore(stores, folder, c.namespace); c.want == "" {
			assert.ErrorIs(t, err, api.ReasonForbidden, c)
		} else if assert.NoError(t, err, c) {
			assert.Equal(t, c.want, chosen.Name, c)
		}
	}
}

// documented returns the manifest in the manual, which stands for those that version 1 has written.
func documented(t *testing.T) string {
	t.Helper()
	manual, err := os.ReadFile("../../../docs/backup-format.md")
	require.NoError(t, err)
	_, example, _ := strings.Cut(string(manual), "```json\n")
	example, _, _ = strings.Cut(example, "```")
	return example
}

func TestTheManualsManifestOpensWithNothingLost(t *testing.T) {
	m, err := parseManifest([]byte(documented(t)))
	require.NoError(t, err)
	written, err := json.MarshalIndent(m, "", "  ")
	require.NoError(t, err)
	assert.Equal(t, documented(t), string(written)+"\n")
}

func TestAManifestThatCouldMisleadARestoreIsRefused(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{`"version": 1`, `"version": 2`, "format version 2"},
		{`"id": "`, `"id": "../`, "must be UIDs"},
		{`"parent": "`, `"parent": "../../other/data/`, "parent is not"},
		{`"guid": "`, `"guid": "-`, "is damaged"},
		{`"protocol": "`, `"protocol": "x`, "volume.protocol"},
		{`"chunkBytes": `, `"chunkBytes": 99`, "stream.chunkBytes"},
		{`"chunkBytes": 16777216`, `"chunkBytes": 0`, "stream.chunkBytes"},
		{`"chunkBytes": 16777216`, `"chunkBytes": 1`, "stream.bytes"},
		{`}`, ``, "is damaged"},
	} {
		require.Contains(t, documented(t), c.from)
		_, err := parseManifest([]byte(strings.Replace(documented(t), c.from, c.to, 1)))
		assert.ErrorContains(t, err, c.want, c.to)
	}
}

func TestAnyChangeToTheListOfChecksumsShows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sums := make([]checksum, rapid.IntRange(1, 20).Draw(t, "chunks"))
		for i := range sums {
			sums[i] = sha256.Sum256([]byte{byte(i)})
		}
		text := encodeSums(sums)
		stream := Stream{Bytes: int64(len(sums)), ChunkBytes: 1, SumsSHA256: fmt.Sprintf("%x", sha256.Sum256(text))}
		read, err := decodeSums(bytes.NewReader(text), stream)
		require.NoError(t, err)
		require.Equal(t, sums, read)

		at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
		if rapid.Bool().Draw(t, "cut") {
			text = text[:at]
		} else {
			text[at] ^= rapid.ByteMin(1).Draw(t, "bits")
		}
		_, err = decodeSums(bytes.NewReader(text), stream)
		assert.ErrorIs(t, err, transfer.ErrCorrupt)
	})
}
