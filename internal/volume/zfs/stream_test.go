package zfs

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAPlainStreamOfTheNamedSnapshotIsPassedOn(t *testing.T) {
	want := Stream{GUID: 7, From: 6, Kind: Filesystem}
	for problem, change := range map[string]func(*beginRecord){
		"":                     func(*beginRecord) {},
		"is not one of ZFS":    func(r *beginRecord) { r.Magic++ },
		"carries properties":   func(r *beginRecord) { r.Version = 2 },
		"depends on a dataset": func(r *beginRecord) { r.Flags = flagClone },
		"is not in the backup": func(r *beginRecord) { r.Version |= featureRedacted },
		"hold a filesystem":    func(r *beginRecord) { r.Objset = 3 },
		"it is encrypted":      func(r *beginRecord) { r.Version |= featureRaw },
		"another snapshot":     func(r *beginRecord) { r.GUID++ },
		"its manifest names":   func(r *beginRecord) { r.From++ },
	} {
		begin := beginRecord{Magic: streamMagic, Version: oneSnapshot, Objset: 2, GUID: 7, From: 6}
		change(&begin)
		var passed bytes.Buffer
		err := binary.Write(&checkedWriter{to: &passed, want: want}, binary.LittleEndian, begin)
		if problem == "" {
			require.NoError(t, err)
			assert.Equal(t, binary.Size(begin), passed.Len())
			continue
		}
		assert.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, problem)
		assert.Zero(t, passed.Len())
	}
	assert.ErrorIs(t, want.check([]byte("short")), ErrInvalid)
}
