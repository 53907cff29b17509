package volumeset_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestTheCommandLineTakesASetFromApplyToDelete(t *testing.T) {
	n := newTenant(t)
	set := func(stdin string, args ...string) harness.Outcome {
		return n.CLI(t, stdin, append([]string{"set", "--namespace", n.namespace}, args...)...)
	}
	applied := set(fmt.Sprintf(manifest, "db", n.Lab.Image), "apply", "--wait", "-")
	require.Zero(t, applied.ExitCode, applied.Stderr)
	assert.Contains(t, applied.Stdout, "1 of 1 ready")
	assert.Regexp(t, `db +1/1 +Running +AtSize`, set("", "list").Stdout)

	fetched := set("", "get", "db", "-o", "yaml").Stdout
	shrunk := set(strings.ReplaceAll(fetched, "1Gi", "1Mi"), "apply", "-")
	assert.Equal(t, 1, shrunk.ExitCode)
	assert.Contains(t, shrunk.Stderr, "size cannot decrease")

	changed := set(strings.ReplaceAll(fetched, "whenDeleted: Retain", "whenDeleted: Delete"), "apply", "-")
	require.Zero(t, changed.ExitCode, changed.Stderr)
	deleted := set("", "delete", "db")
	require.Zero(t, deleted.ExitCode, deleted.Stderr)
	assert.Empty(t, n.claimUIDs(t))
	_, err := n.Client.GetSet(n.ctx, api.SetRef{Namespace: n.namespace, Name: "db"})
	assert.ErrorIs(t, err, starter.ErrNoSet)
}

func TestAnInstallationWithSetsOffNeedsNoRightsAndSaysHowToTurnThemOn(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{})

	_, err := in.Client.ListSets(harness.Context(t), api.SetQuery{})

	assert.ErrorContains(t, err, "volumeSets.enabled")
	assert.NotContains(t, strings.ToLower(in.Log(t)), "volumesets.stowage.dev")
}
