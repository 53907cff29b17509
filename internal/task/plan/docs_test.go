package plan_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/storageconfig/funnel"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

var fencedYAML = regexp.MustCompile("(?s)```yaml( funnel)?\n(.*?)```")

// A block marked "funnel" must migrate to the block after it.
func TestEveryExampleInTheDocsIsAValidDocument(t *testing.T) {
	for _, page := range []string{"storage.md", "tenants.md", "from-funnel.md"} {
		text, err := os.ReadFile("../../../docs/" + page)
		require.NoError(t, err)
		examples := fencedYAML.FindAllSubmatch(text, -1)
		require.NotEmpty(t, examples, page)
		for i, example := range examples {
			if len(example[1]) > 0 {
				migrated, _, err := funnel.Migrate(example[2])
				require.NoError(t, err)
				assert.YAMLEq(t, string(examples[i+1][2]), string(migrated))
				continue
			}
			document, err := storageconfig.Parse(example[2])
			require.NoError(t, err, "%s:\n%s", page, example[2])
			assert.Empty(t, plan.Check(document, "stowage"), "%s:\n%s", page, example[2])
		}
	}
}
