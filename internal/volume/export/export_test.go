package export

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func networks(prefixes ...string) []netip.Prefix {
	var parsed []netip.Prefix
	for _, prefix := range prefixes {
		parsed = append(parsed, netip.MustParsePrefix(prefix))
	}
	return parsed
}

// Clients hold these across an upgrade of the storage host.
func TestIdentifiersNeverChange(t *testing.T) {
	target := Target{ID: "id"}

	assert.Equal(t, "e0c06ec9-dba3-5e9a-9fd5-de3da9409d3c", Share{ID: "id"}.FSID())
	assert.Equal(t, "de26011b-32ee-5de3-b62f-4c6b221cb391", target.UUID())
	assert.Equal(t, "67c2736d-27bc-5017-8ec7-128400b437a7", target.nguid())
	assert.Equal(t, "11cb51ced5c2588abcbf", target.serial())
	assert.EqualValues(t, "nqn.2026-01.dev.stowage:host:6ac91d83-15b9-587c-bb41-7bb822db0105", HostNQNOf("node", nil))
	assert.Equal(t, "6ac91d83-15b9-587c-bb41-7bb822db0105", HostNQNOf("node", nil).ID())
}

func TestNoTwoAttachmentsShareAHostNQN(t *testing.T) {
	name := "csi-" + strings.Repeat("f", 64)
	first, second := HostNQNOf("node", NewMetadata(name)), HostNQNOf("node", NewMetadata(name))

	assert.NotEqual(t, first.ID(), second.ID())
	assert.Regexp(t, validNQN, string(first))
	attachment, _ := first.Attachment()
	assert.Equal(t, name, attachment)
	_, has := HostNQNOf("node", nil).Attachment()
	assert.False(t, has)
}

func TestTheLongestNamesStillMakeAValidNQN(t *testing.T) {
	longest := strings.Repeat("a", 95)
	server, err := NewNVMe(longest, netip.MustParseAddrPort("192.0.2.1:4420"))
	require.NoError(t, err)

	assert.Regexp(t, validNQN, server.NQN(longest))
	assert.Regexp(t, validNQN, string(HostNQNOf(strings.Repeat("n", 253), nil)))
	assert.ErrorIs(t, validateName("ID", longest+"a"), ErrInvalid)
}

func TestAShareReadsBackWhateverItsPath(t *testing.T) {
	share := Share{ID: "id", Path: "/srv/a \"b\" #c\\d\ne é", Networks: networks("10.0.0.0/8", "2001:db8::/32")}

	assert.Equal(t, share, parseTable(share.entries().String()).share("id"))
}

func TestTheCacheIsSearchedByTheEndOfAPath(t *testing.T) {
	const content = "#path domain(flags)\n" +
		"# /srv/tank/old\\040data\t10.0.0.0/8(rw,sync)\n" +
		"/srv/tank/csi/1234\t10.0.0.0/8()\n"
	for suffix, want := range map[string]bool{"/srv/tank/old data": true, "1234": true, "/srv/tank/old": false, "123": false} {
		assert.Equal(t, want, cached(content, suffix), suffix)
	}
}

func TestOnlyTheNetworksThatChangedAreTouched(t *testing.T) {
	before := Share{ID: "id", Path: "/srv/a", Networks: networks("10.0.0.0/8", "192.0.2.0/24")}
	after := Share{ID: "id", Path: "/srv/a", Networks: networks("10.1.2.3/8", "2001:db8::/32")}
	neighbour := Share{ID: "other", Path: "/srv/b", Networks: before.Networks}

	stale, missing, err := append(before.entries(), neighbour.entries()...).changesFor(after)

	require.NoError(t, err)
	require.Len(t, stale, 1)
	require.Len(t, missing, 1)
	assert.Equal(t, "192.0.2.0/24:/srv/a", stale[0].argument())
	assert.Equal(t, "[2001:db8::]/32:/srv/a", missing[0].argument())
}

func TestAnotherPseudorootIsAConflict(t *testing.T) {
	share := Share{ID: "id", Path: "/srv/a", Networks: networks("10.0.0.0/8")}

	_, _, err := parseTable("/exports\t*(ro,fsid=0)\n").changesFor(share)

	assert.ErrorIs(t, err, ErrConflict)
}

func TestAShareOutsideTheRootOrForAnInvalidNetworkIsRefused(t *testing.T) {
	server, err := NewNFS("owner", "/srv/tank")
	require.NoError(t, err)
	allowed := networks("10.0.0.0/8")

	for name, share := range map[string]Share{
		"outside":      {ID: "id", Path: "/etc", Networks: allowed},
		"similar name": {ID: "id", Path: "/srv/tank2/a", Networks: allowed},
		"climbing":     {ID: "id", Path: "/srv/tank/../tank/a", Networks: allowed},
		"relative":     {ID: "id", Path: "a", Networks: allowed},
		"zero network": {ID: "id", Path: "/srv/tank/a", Networks: []netip.Prefix{{}}},
		"path as ID":   {ID: "../id", Path: "/srv/tank/a", Networks: allowed},
	} {
		assert.ErrorIs(t, server.validate(share), ErrInvalid, name)
	}
}
