package supervisor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

func TestStowagesDefaultsFollowThePortsAndKeepTaskVariables(t *testing.T) {
	settings, err := stowageDefaults(layout.Ports{S3: 40001, TemporalUI: 40002}, true)
	require.NoError(t, err)
	storage, err := yaml.YAMLToJSONStrict([]byte(settings["storage.yaml"]))
	require.NoError(t, err)

	assert.Equal(t, "http://127.0.0.1:40002", settings["temporal.uiURL"])
	assert.Contains(t, string(storage), `"Endpoint":"http://`+layout.BridgeIP+`:40001"`)
	assert.Contains(t, string(storage), `"AmazonURLs":true`)
	assert.Contains(t, string(storage), `"path":"`+layout.Volumes+`/{{.TaskId}}"`)
}
