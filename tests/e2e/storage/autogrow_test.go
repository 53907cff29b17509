package storage

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFullVolumeGrowsByItselfUpToItsLimit(t *testing.T) {
	n := together(t)
	n.apply(claim("block", n.class("allowVolumeExpansion: true\nparameters: {protocol: nvme, owner: alpha, growLimit: 48Mi, growAt: '60'}"), "40Mi"))
	n.apply(claim("fixed", n.class("parameters: {protocol: nvme, growLimit: 48Mi}"), "40Mi"))
	n.made("volume", "create", "files", "--size", "16Mi", "--grow-limit", "1Gi")
	n.made("volume", "create", "roomy", "--size", "24Mi", "--grow-limit", "1Gi")
	n.start(n.pod("writer", "files", "roomy", "block"))
	blockKiB := func() int {
		size, err := strconv.Atoi(n.in("writer", "df -Pk /block | awk 'NR == 2 { print $2 }'"))
		require.NoError(t, err)
		return size
	}
	before := blockKiB()
	n.in("writer", `head -c 14155776 /dev/urandom > /files/data; cp /files/data /roomy/data
		head -c 25165824 /dev/zero > /block/data; sync /files/data /roomy/data /block/data`)

	claim := n.awaitClaim("block", hasCapacity("48Mi"))
	assert.Equal(t, "48Mi", claim.Spec.Resources.Requests.Storage().String(), "a quota counts the growth")
	assert.Greater(t, blockKiB(), before)
	// 13.5 MiB, rounded up, is two thirds of 80% of that.
	n.awaitClaim("files", hasCapacity("27Mi"))
	n.in("writer", "head -c 4194304 /dev/urandom > /files/more; sync /files/more")
	assert.Equal(t, "24Mi", n.volume("roomy").Spec.Size.String())
	n.awaitEvent("fixed", "needs allowVolumeExpansion: true")
	n.deletePods("writer")
}
