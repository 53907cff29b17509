// Package imports_test keeps the module's imports pointing one way: from the
// mains, through the workers and the workflows, down to pure logic and the API.
package imports_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root   = "../.."
	module = "github.com/stowage-dev/stowage/"
	// doctor checks the configuration and Temporal, and so imports them as nothing else in its folder may.
	doctor = "internal/doctor"

	controllerRuntime = "sigs.k8s.io/controller-runtime"
)

// pure packages compute from their arguments alone.
var pure = []string{
	"internal/clip", "internal/k8s/ownership", "internal/payload", "internal/runner/mounts", "internal/runner/paths", "internal/runner/protocol",
	"internal/storageconfig", "internal/strict", "internal/task/plan", "internal/task/status", "internal/volume/phase", "internal/volume/placement",
	"internal/volume/plan", "internal/volume/schedule", "internal/volumeset/plan",
}

// mayImport lists, for each folder, what it may import besides itself.
var mayImport = map[string][]string{
	"api":        nil,
	"internal":   {"api"},
	"config":     append([]string{"api", "internal/k8s", "internal/payloadkeys"}, pure...),
	"activities": {"api", "config", "internal"},
	"workflows":  append([]string{"api", "activities"}, pure...),
	"workers":    {"api", "activities", "config", "internal", "workflows"},
	"starter":    append([]string{"api", "config", "internal/httpserver", "internal/task/archive"}, pure...),
	"cmd":        {"api", "config", "internal", "starter", "workers"},
	"deploy":     {"api"},
	"examples":   {"api", "config", "starter"},
}

func under(name string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return name == tree || strings.HasPrefix(name, tree+"/") })
}

type source struct {
	*ast.File
	// name is relative to the module's root.
	name    string
	imports []string
}

// sources parses the product's files, for every platform and build tag.
func sources(t *testing.T) []source {
	t.Helper()
	var found []source
	require.NoError(t, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == root {
			return err
		}
		file := source{name: strings.TrimPrefix(filepath.ToSlash(name), root+"/")}
		if entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || under(file.name, "tests", "tools")) {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		if file.File, err = parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution); err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
			file.imports = append(file.imports, imported)
		}
		found = append(found, file)
		return nil
	}))
	require.NotEmpty(t, found)
	return found
}

func TestEachFolderImportsOnlyThoseBelowIt(t *testing.T) {
	for _, file := range sources(t) {
		folder, _, _ := strings.Cut(file.name, "/")
		allowed, known := mayImport[folder]
		if under(file.name, doctor) {
			allowed = append(allowed, "config")
		}
		assert.True(t, known, "%s is in a folder that has no rule", file.name)
		for _, imported := range file.imports {
			if own, ours := strings.CutPrefix(imported, module); ours {
				assert.True(t, under(own, folder) || under(own, allowed...), "%s must not import %s", file.name, own)
			}
		}
	}
}

func TestLibrariesStayWhereTheyBelong(t *testing.T) {
	for _, file := range sources(t) {
		var banned []string
		if !under(file.name, "config") {
			banned = append(banned, "github.com/spf13/viper")
		}
		if under(file.name, "api", "internal") && !under(file.name, doctor) {
			banned = append(banned, "go.temporal.io")
		}
		if under(file.name, "workflows") || under(file.name, pure...) {
			banned = append(banned, "k8s.io/client-go", "net/http", "os", controllerRuntime)
		}
		for _, imported := range file.imports {
			assert.False(t, under(imported, banned...), "%s must not import %s", file.name, imported)
			if own, ours := strings.CutPrefix(imported, module); ours && under(file.name, pure...) {
				assert.True(t, under(own, "api") || under(own, pure...), "%s is pure, and %s is not", file.name, own)
			}
		}
	}
}

func TestWorkflowsImportActivitiesOnlyToNameThem(t *testing.T) {
	for _, file := range sources(t) {
		if !under(file.name, "workflows") {
			continue
		}
		var packages []string
		for i, imported := range file.imports {
			if alias := file.Imports[i].Name; under(imported, module+"activities") && alias != nil {
				packages = append(packages, alias.Name)
			} else if under(imported, module+"activities") {
				packages = append(packages, path.Base(imported))
			}
		}
		for node := range ast.Preorder(file.File) {
			if call, ok := node.(*ast.CallExpr); ok {
				if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
					from, ok := selector.X.(*ast.Ident)
					assert.False(t, ok && slices.Contains(packages, from.Name), "%s calls %s.%s", file.name, from, selector.Sel)
				}
			}
		}
	}
}

func TestTheGoClientDoesNotLinkControllerRuntime(t *testing.T) {
	listed, err := exec.Command("go", "list", "-deps", module+"starter").Output()
	require.NoError(t, err)
	assert.NotContains(t, string(listed), controllerRuntime)
}

func TestTheStepProgramLinksNeitherKubernetesNorTemporal(t *testing.T) {
	listed, err := exec.Command("go", "list", "-deps", module+"cmd/stowage-step").Output()
	require.NoError(t, err)
	linked := strings.Fields(string(listed))
	require.Contains(t, linked, module+"internal/runner")
	for _, name := range linked {
		assert.False(t, under(name, "k8s.io", "sigs.k8s.io", "go.temporal.io"), name)
	}
}
