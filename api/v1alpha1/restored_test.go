package v1alpha1

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStatusIsReadOnlyByTheRecordThatItWasWrittenFor(t *testing.T) {
	for status, own := range map[string]bool{
		`"datasetID": "me"`:                           true,
		`"datasetID": "first", "adoptedBy": "me"`:     true,
		`"dataset": "tank/csi/me"`:                    true,
		`"datasetID": "first"`:                        false,
		`"datasetID": "first", "adoptedBy": "second"`: false,
		`"dataset": "tank/csi/first"`:                 false,
		`"dataset": "tank/csi/me@first", "key": {}`:   false,
	} {
		record := []byte(`{"metadata": {"uid": "me"}, "status": {"placement": {"owner": "alpha"}, ` + status + `}}`)
		var volume Volume
		var snapshot Snapshot
		require.NoError(t, json.Unmarshal(record, &volume))
		require.NoError(t, json.Unmarshal(record, &snapshot))

		assert.Equal(t, own, volume.Status.Placement != nil, status)
		assert.Equal(t, own, snapshot.Status.Placement != nil, status)
	}
}
