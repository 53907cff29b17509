package supervisor

import (
	"embed"
	"strings"
	"text/template"
)

//go:embed templates
var templateFiles embed.FS

// The delimiters leave Stowage's own {{.TaskId}} untouched.
var templates = template.Must(
	template.New("").Delims("<<", ">>").Option("missingkey=error").ParseFS(templateFiles, "templates/*"))

func render(name string, values map[string]any) (string, error) {
	var text strings.Builder
	err := templates.ExecuteTemplate(&text, name, values)
	return text.String(), err
}
