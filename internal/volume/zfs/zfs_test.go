package zfs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func table(rows ...string) string {
	return strings.ReplaceAll(strings.Join(rows, "\n")+"\n", " | ", "\t")
}

func TestOnlyALocalMarkProvesOwnership(t *testing.T) {
	for source, want := range map[string]error{"local": nil, "received": ErrNotOwned, "inherited from tank": ErrNotOwned} {
		found := parseDatasets(table("tank/csi/a | type | - | filesystem", "tank/csi/a | dev.stowage:uid | "+source+" | uid"))

		_, err := found.owned("tank/csi/a", "uid")

		assert.ErrorIs(t, err, want, source)
	}
}

// The names are spelled out, because they are on disks that outlive any release.
func TestStoredMarksAreReadWhole(t *testing.T) {
	found := parseDatasets(table(
		"tank/csi/a | dev.stowage:uid | local | 1", "tank/csi/a | dev.stowage:record | local | lab/data",
		"tank/csi/a | dev.stowage:installation | local | site", "tank/csi/a | dev.stowage:task | local | task-a",
		"tank/csi/a | dev.stowage:deleted | local | on",
	))["tank/csi/a"]

	ref, ours := found.Ref()

	assert.Equal(t, Dataset{Path: "tank/csi/a", Deleted: true, Ownership: Ownership{UID: "1", Record: "lab/data", Installation: "site", Task: "task-a"}}, found)
	assert.True(t, ours)
	assert.Equal(t, Ref{Volume: "a", UID: "1"}, ref)
}

func TestAnUnmarkedVolumeIsBusyOnlyWhileItIsNew(t *testing.T) {
	for age, want := range map[time.Duration]error{0: ErrBusy, time.Hour: ErrNotOwned} {
		found := datasets{"tank/csi/a": {Kind: Filesystem, Created: time.Now().Add(-age)}}

		_, err := found.owned("tank/csi/a", "uid")

		assert.ErrorIs(t, err, want)
	}
}

func TestAVolumeWithASimilarNameIsNotADependant(t *testing.T) {
	found := parseDatasets(table(
		"tank/csi/a | createtxg | - | 1", "tank/csi/a@new | createtxg | - | 10", "tank/csi/a@old | createtxg | - | 9",
		"tank/csi/ab | createtxg | - | 2", "tank/csi/ab@other | createtxg | - | 3",
	))

	assert.Equal(t, []Dataset{found["tank/csi/a@old"], found["tank/csi/a@new"]}, found.dependants("tank/csi/a"))
}

func TestAFaultyPoolIsUnavailableAndHarmsNoOther(t *testing.T) {
	pools := parsePools(table(
		"1 | good | ONLINE | off | 9", "2 | limping | DEGRADED | off | 9", "3 | stuck | SUSPENDED | off | -", "4 | frozen | ONLINE | on | 9",
	))

	for guid, want := range map[string]error{"1": nil, "2": nil, "3": ErrPoolUnavailable, "4": ErrPoolUnavailable, "5": ErrPoolUnavailable} {
		assert.ErrorIs(t, pools.status(guid).Err, want, guid)
	}
}

func TestANameCannotLeadOutOfTheContainer(t *testing.T) {
	for _, name := range []string{"", "..", "../home", "a/b", "a@b", "-r", "a b", "a%b", "a,b", "clone:a", strings.Repeat("a", 101)} {
		_, err := new(Pool).DestroyVolume(t.Context(), Ref{Volume: name, UID: "uid"})
		assert.ErrorIs(t, err, ErrInvalid, name)
		assert.ErrorIs(t, new(Pool).DestroySnapshot(t.Context(), Ref{Volume: "a", Snapshot: name, UID: "uid"}), ErrInvalid, name)
	}
}

func TestAnImpossibleSpecIsRefusedForGood(t *testing.T) {
	for name, spoil := range map[string]func(*VolumeSpec){
		"no UID":              func(s *VolumeSpec) { s.Ownership.UID = "" },
		"a line in a mark":    func(s *VolumeSpec) { s.Ownership.Task = "a\nb" },
		"no size":             func(s *VolumeSpec) { s.Size = 0 },
		"a snapshot":          func(s *VolumeSpec) { s.Kind = Snapshot },
		"an owner for a zvol": func(s *VolumeSpec) { s.Root = &Access{} },
		"an odd compression":  func(s *VolumeSpec) { s.Compression = "zip" },
		"a short key":         func(s *VolumeSpec) { s.Key = Key("short") },
	} {
		spec := VolumeSpec{Name: "a", Ownership: Ownership{UID: "uid"}, Kind: Zvol, Size: MinSize}
		require.NoError(t, spec.validate())
		spoil(&spec)
		assert.True(t, Permanent(spec.validate()), name)
	}
}

func TestAFaultIsNeverTakenForAbsence(t *testing.T) {
	const absent = "cannot open 'tank/csi/a': dataset does not exist\n"

	assert.True(t, onlyAbsent(&commandError{stderr: absent + absent}))
	assert.False(t, onlyAbsent(&commandError{stderr: absent + "cannot open 'tank/csi/b': I/O error\n"}))
	assert.False(t, onlyAbsent(&commandError{exit: errors.New("signal: killed")}))
}

func TestAKeyIsHiddenHoweverItIsPrinted(t *testing.T) {
	spec := VolumeSpec{Key: bytes.Repeat([]byte("K"), KeySize)}
	var printed bytes.Buffer
	fmt.Fprintf(&printed, "%v %#v %s %x", spec, spec, spec.Key, spec.Key)
	slog.New(slog.NewTextHandler(&printed, nil)).Info("", "spec", spec, "key", spec.Key)
	require.NoError(t, json.NewEncoder(&printed).Encode(spec))

	assert.NotRegexp(t, `KKK|4b4b|0x4b|75 75|S0tL`, printed.String())
}

func TestACallerIsReleasedFromACommandThatCannotBeStopped(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())

	_, err := await(ctx, "tank", func() (string, error) {
		cancel()
		<-t.Context().Done()
		return "", nil
	})

	assert.ErrorIs(t, err, context.Canceled)
}
