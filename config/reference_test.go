package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	referenceFile = "../docs/settings.md"
	regenerate    = "go test ./config -run Reference -update"
)

var update = flag.Bool("update", false, "rewrite "+referenceFile)

func TestTheReferenceIsCurrent(t *testing.T) {
	if *update {
		require.NoError(t, os.WriteFile(referenceFile, []byte(reference()), 0o644))
	}
	committed, err := os.ReadFile(referenceFile)
	require.NoError(t, err)
	assert.Equal(t, reference(), string(committed), "run: "+regenerate)
}

func reference() string {
	var page strings.Builder
	fmt.Fprintf(&page, "<!-- Generated from config/keys.go by: %s -->\n\n", regenerate)
	page.WriteString(`# Settings

Each key goes in a ConfigMap, or after ` + "`--set`" + `. [Configuration](configuration.md) explains the layers and reloading.
A duration needs a unit, as in 30s, 10m or 24h. Patterns are regular expressions with commas between them.
`)
	var current string
	for _, k := range definitions() {
		if section, _, _ := strings.Cut(k.name, "."); section != current {
			current = section
			fmt.Fprintf(&page, "\n## %s\n\n| Key | Type | Default | Takes effect | Meaning |\n|---|---|---|---|---|\n", section)
		}
		standard, effect, help := "empty", "at once", k.help
		if k.standard != "" {
			standard = "`" + k.standard + "`"
		}
		if k.restart {
			effect = "on restart"
		}
		if k.secret {
			help += " It is never shown, and is refused in a ConfigMap."
		}
		if len(k.env) > 0 {
			help += " Variable: `" + strings.Join(k.env, "` or `") + "`."
		}
		fmt.Fprintf(&page, "| `%s` | %s | %s | %s | %s |\n", k.name, k.field.kind, standard, effect, help)
	}
	return page.String()
}
