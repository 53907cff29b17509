package protocol

import (
	"encoding/hex"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
)

func TestALargeOrderSurvivesVariablesThatKubernetesLeavesAlone(t *testing.T) {
	noise := make([]byte, 300<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	want := Manifest{Version: Version, Task: tes.Task{Name: "$(HOME) $$", Description: hex.EncodeToString(noise)}}

	variables, err := Encode(EnvManifest, want)

	require.NoError(t, err)
	assert.Greater(t, len(variables), 1)
	env := map[string]string{}
	for _, v := range variables {
		assert.True(t, Carries(EnvManifest, v.Name))
		assert.Less(t, len(v.Name+"="+v.Value), tes.MaxArgumentBytes)
		assert.NotContains(t, v.Value, "$")
		env[v.Name] = v.Value
	}
	getenv := func(name string) string { return env[name] }
	got, err := Decode[Manifest](EnvManifest, getenv)
	require.NoError(t, err)
	assert.Equal(t, want, got)

	delete(env, variables[1].Name)
	_, err = Decode[Manifest](EnvManifest, getenv)
	assert.ErrorContains(t, err, EnvManifest)
}
