package storage

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func TestDeletingWhatHasDependantsLosesNothingAndTheLastOneFreesItAll(t *testing.T) {
	n := together(t)
	source := n.made("volume", "create", "source", "--size", "32Mi", "--no-claim")
	sum := n.sh("cd %s; head -c 4194304 /dev/urandom > data; md5sum < data", source.Status.ExportPath)
	n.stowage("snapshot", "create", "source", "first")
	clone := n.made("volume", "clone", "source", "clone", "--no-claim")
	used, err := strconv.Atoi(n.property(clone.Status.Dataset, "used"))
	require.NoError(t, err)
	assert.Less(t, used, 1<<20, "a clone copies nothing")

	n.stowage("volume", "delete", "source")
	assert.NotContains(t, n.exports(), string(source.UID))
	assert.Regexp(t, `first +Available +source +32Mi +alpha`, n.stowage("snapshot", "list"))
	restored := n.made("snapshot", "restore", "first", "restored", "--no-claim")
	n.stowage("snapshot", "delete", "first")
	assert.Equal(t, sum+"\n"+sum, n.sh("md5sum < %s/data; md5sum < %s/data", clone.Status.ExportPath, restored.Status.ExportPath))

	n.stowage("volume", "delete", "clone")
	assert.Contains(t, n.datasets(), source.Status.Dataset)
	n.stowage("volume", "delete", "restored")
	assert.NotContains(t, n.datasets(), source.Status.Dataset)
	assert.Empty(t, n.volumeNames())
}

func TestAVolumeGrowsButNeverShrinksAndNeverTakesWhatIsAnothers(t *testing.T) {
	n := together(t)
	volume := n.made("volume", "create", "data", "--size", "8Mi")
	n.awaitBound("data")
	assert.Contains(t, n.refused("volume", "create", "data", "--size", "8Mi"), "already exists")
	n.apply(claim("taken", "standard", "1Mi"))
	assert.Contains(t, n.refused("volume", "create", "taken", "--size", "8Mi"), "the claim "+n.Namespace+"/taken already exists")
	assert.Equal(t, []string{"data"}, n.volumeNames(), "only what was refused is undone")
	assert.Contains(t, n.succeeded(n.kubectl("", "get", "pvc")), "taken")

	n.made("volume", "expand", "data", "--size", "16Mi")
	assert.Contains(t, n.refused("volume", "expand", "data", "--size", "12Mi"), "a volume cannot shrink")
	assert.Contains(t, n.refused("volume", "expand", "data", "--size", "1Ti"), "overcommit ratio")
	assert.Equal(t, strconv.Itoa(16<<20), n.property(volume.Status.Dataset, "refquota"))
	n.awaitClaim("data", hasCapacity("16Mi"))
	assert.Regexp(t, `data +Available +nfs +16Mi +alpha +data`, n.stowage("volume", "list"))
	assert.Contains(t, n.stowage("volume", "get", "data"), volume.Status.Dataset)

	// Somebody else's snapshot keeps the dataset, until its owner lets it expire.
	n.sh("zfs snapshot %s@backup", volume.Status.Dataset)
	n.stowage("volume", "delete", "data")
	n.sh("zfs destroy %s@backup", volume.Status.Dataset)
	n.eventually(func(c *assert.CollectT) {
		assert.Empty(c, n.sh("zfs list -H -o name %s || true", volume.Status.Dataset))
	})
	n.awaitGone(volume)
	assert.Contains(t, n.refused("volume", "get", "data"), "not found")
}

func TestRecordsCanBeAppliedEditedAndDeletedWithKubectl(t *testing.T) {
	n := together(t)
	const head = "apiVersion: stowage.dev/v1alpha1\n"
	n.apply(
		head+"kind: Volume\nmetadata: {name: data}\nspec: {size: 8Mi, encrypted: false}",
		head+"kind: Snapshot\nmetadata: {name: first}\nspec: {volume: data}",
		head+"kind: Volume\nmetadata: {name: grab}\nspec: {size: 8Mi, importPath: tank/anything}",
	)
	volume := n.awaitVolume("data", available)
	n.succeeded(n.kubectl("", "wait", "--for=condition=Ready", "snapshot/first", "--timeout=5m"))
	n.awaitVolume("grab", stalled(`only by "stowage volume import"`))
	assert.Regexp(t, `data +Available +nfs +8Mi +alpha`, n.succeeded(n.kubectl("", "get", "volumes")))
	n.eventually(func(c *assert.CollectT) {
		assert.Regexp(c, `alpha +True +east +tank has \S+ free`, n.kubectl("", "get", "storagenodes").Stdout)
	})

	patch := func(args ...string) string {
		return n.kubectl("", append([]string{"patch", "--type=merge"}, args...)...).Stderr
	}
	assert.Contains(t, patch("volume/data", "-p", `{"spec": {"size": "4Mi"}}`), "a volume cannot shrink")
	assert.Contains(t, patch("volume/data", "-p", `{"spec": {"pool": "vault"}}`), "pool is immutable")
	assert.Contains(t, patch("volume/data", "--subresource=status", "-p", `{"status": {"placement": {"owner": "beta"}}}`), "a placement is immutable")
	assert.Contains(t, patch("storagenode/alpha", "--dry-run=server", "-p", `{"spec": {"authoritativePoolGUIDs": ["1"]}}`), "immutable")
	for guids, says := range map[int]string{0: "at least 1", 33: "at most 32"} {
		list := make([]string, guids)
		for i := range list {
			list[i] = strconv.Quote(strconv.Itoa(i + 1))
		}
		owner := head + "kind: StorageNode\nmetadata: {name: odd}\nspec: {networkDomain: east, authoritativePoolGUIDs: [" + strings.Join(list, ", ") + "]}"
		assert.Contains(t, n.kubectl(owner, "create", "--dry-run=server", "--validate=false", "--filename", "-").Stderr, says)
	}
	assert.Empty(t, patch("volume/data", "-p", `{"spec": {"size": "24Mi", "compression": "zstd"}}`))
	n.awaitVolume("data", func(c *assert.CollectT, volume *v1alpha1.Volume) {
		assert.Equal(c, "24Mi zstd", volume.Status.Capacity.String()+" "+volume.Status.Compression)
	})
	assert.Equal(t, strconv.Itoa(24<<20)+"\nzstd", n.property(volume.Status.Dataset, "refquota,compression"))

	n.succeeded(n.kubectl("", "delete", "snapshot/first", "volume/data", "volume/grab"))
	n.awaitGone(volume)
}
