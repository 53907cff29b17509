// Package funnel rewrites the older forms of Funnel's configuration as a storage document of today.
package funnel

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/strict"
)

// modeKeys are the retired keys that Migrate replaces.
var modeKeys = []string{"PVCMode", "StorageClassName", "SharedPVCName", "S3FilesFilesystemId"}

// Migrate rewrites PVCMode and its companions as Kubernetes.Storage. It keeps
// every other key, and the comments of a YAML file; the notes say what the
// operator should check. A document with none of those keys comes back as it is.
func Migrate(data []byte) (out []byte, notes []string, err error) {
	root, err := strict.Parse(data)
	if errors.Is(err, strict.ErrEmpty) {
		return data, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	if !usesModes(root) {
		return data, nil, nil
	}
	m := newMigration(root)
	storage, err := m.storage()
	if err != nil {
		return nil, nil, err
	}
	if out, err = m.rewrite(data, storage); err != nil {
		return nil, nil, err
	}
	if rewritten, err := strict.Parse(out); err != nil || usesModes(rewritten) {
		return nil, nil, errTangled
	}
	return out, m.notes, nil
}

var errTangled = fault.List{{
	Path:    "Kubernetes",
	Message: "repeats the retired keys, or shares them through a YAML anchor; write each out once, in place, and try again",
}}

func usesModes(root *strict.Node) bool {
	return slices.ContainsFunc(modeKeys, func(key string) bool { return child(child(root, "Kubernetes"), key).Key != "" })
}

// child returns an entry of a map, or a null Node with no Key.
func child(n *strict.Node, key string) *strict.Node {
	for _, entry := range n.Children {
		if strict.Fold(entry.Key) == strict.Fold(key) {
			return entry
		}
	}
	return &strict.Node{}
}

// migration is what an old document says about storage.
type migration struct {
	kubernetes *strict.Node
	// s3 is the first GenericS3 entry, whose values the templates can name.
	s3    *strict.Node
	mode  string
	notes []string
}

func newMigration(root *strict.Node) *migration {
	m := &migration{kubernetes: child(root, "Kubernetes"), s3: &strict.Node{}}
	if services := child(root, "GenericS3").Children; len(services) > 0 {
		m.s3 = services[0]
	}
	m.mode = cmp.Or(strings.ToLower(m.text("PVCMode")), "full")
	return m
}

func (m *migration) text(key string) string { return strings.TrimSpace(child(m.kubernetes, key).Text) }

func (m *migration) note(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(m.notes, line) {
		m.notes = append(m.notes, line)
	}
}

func cannotMigrate(key, format string, args ...any) error {
	return fault.List{{Path: fault.Path("Kubernetes").Field(key), Message: fmt.Sprintf(format, args...)}}
}

// rewrite edits the document's own syntax tree, which is what keeps its comments.
func (m *migration) rewrite(data []byte, storage *yaml.Node) ([]byte, error) {
	text, err := strict.Normalize(data)
	if err != nil {
		return nil, err
	}
	wasJSON := strict.IsJSON(text)
	if wasJSON {
		if text, err = asJSON(data); err != nil {
			return nil, err
		}
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return nil, fmt.Errorf("read the document for editing: %w", err)
	}
	root := document.Content[0]
	kubernetes := lookup(root, "Kubernetes")
	if kubernetes == nil || kubernetes.Kind != yaml.MappingNode {
		return nil, errTangled
	}
	root.Style, kubernetes.Style = 0, 0
	replaceKeys(kubernetes, slices.Concat(modeKeys, []string{"PVTemplate", "PVCTemplate", "Storage"}), "Storage", storage)

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&document); err != nil {
		return nil, fmt.Errorf("write the migrated document: %w", err)
	}
	if wasJSON {
		m.note("the file was written as standard JSON, which has no comments")
		text, err = asJSON(out.Bytes())
		return []byte(text), err
	}
	return out.Bytes(), nil
}

func asJSON(data []byte) (string, error) {
	var compact json.RawMessage
	if err := strict.Decode(data, &compact).Err(); err != nil {
		return "", err
	}
	var indented bytes.Buffer
	err := json.Indent(&indented, compact, "", "  ")
	return indented.String() + "\n", err
}
