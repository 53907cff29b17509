package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// Format is the value of a command's -o flag.
type Format string

// The formats.
const (
	FormatTable Format = "table"
	FormatJSON  Format = "json"
	FormatYAML  Format = "yaml"
)

// BindFormat gives a command the -o flag.
func BindFormat(cmd *cobra.Command) *Format {
	format := FormatTable
	cmd.Flags().VarP(&format, "output", "o", "print as table, json or yaml")
	choices := []string{string(FormatTable), string(FormatJSON), string(FormatYAML)}
	// This fails only for a flag that is missing, or registered twice.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	return &format
}

// String implements pflag.Value.
func (f Format) String() string { return string(f) }

// Type implements pflag.Value.
func (Format) Type() string { return "FORMAT" }

// Set implements pflag.Value.
func (f *Format) Set(value string) error {
	switch format := Format(strings.ToLower(value)); format {
	case FormatTable, FormatJSON, FormatYAML:
		*f = format
		return nil
	default:
		return errors.New("must be table, json or yaml")
	}
}

// Print writes data as JSON or YAML, or else the table that draw fills.
func (f Format) Print(out io.Writer, data any, draw func(*Table)) error {
	if f == FormatTable {
		table := Table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
		draw(&table)
		return table.columns.Flush()
	}
	encoded, err := encodeJSON(data)
	if err == nil && f == FormatYAML {
		encoded, err = toYAML(encoded)
	}
	if err != nil {
		return fmt.Errorf("encode the output: %w", err)
	}
	_, err = out.Write(encoded)
	return err
}

// encodeJSON also escapes the controls that encoding/json lets through, which a
// terminal would obey and the YAML converter would refuse.
func encodeJSON(data any) ([]byte, error) {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(data); err != nil {
		return nil, err
	}
	return escapeControls(plain.Bytes()), nil
}

// toYAML also escapes the controls that YAML lets through, such as those that reorder a line.
func toYAML(fromJSON []byte) ([]byte, error) {
	encoded, err := yaml.JSONToYAML(fromJSON)
	if err != nil || !bytes.ContainsFunc(encoded, isControl) {
		return encoded, err
	}
	var document yamlv3.Node
	if err := yamlv3.Unmarshal(encoded, &document); err != nil {
		return nil, err
	}
	quoteControls(&document)
	encoded, err = yamlv3.Marshal(&document)
	return escapeControls(encoded), err
}

// quoteControls puts each text that needs an escape in the only style that has them.
func quoteControls(node *yamlv3.Node) {
	if strings.ContainsFunc(node.Value, isControl) {
		node.Style = yamlv3.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteControls(child)
	}
}

func isControl(r rune) bool {
	return r != '\n' && r != '\t' && !unicode.IsGraphic(r) && utf16.RuneLen(r) == 1
}

func escapeControls(encoded []byte) []byte {
	var escaped bytes.Buffer
	for _, r := range string(encoded) {
		if isControl(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.Bytes()
}

// Table aligns rows for a terminal. Whatever a cell holds, it is shown as one line of text.
type Table struct{ columns *tabwriter.Writer }

// Row adds a row. One with no cells is a gap, below which the columns align anew.
func (t *Table) Row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = printable(cell)
	}
	fmt.Fprintln(t.columns, strings.TrimRight(strings.Join(shown, "\t"), "\t"))
}

// field adds a labelled row, unless its value is empty.
func (t *Table) field(label, value string) {
	if value != "" {
		t.Row(label+":", value)
	}
}

// printable escapes what could move the cursor, retitle a window or reorder a line.
func printable(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}

// shorten keeps one long name from widening its column in every row.
func shorten(text string) string {
	const maxRunes = 100
	if short := fmt.Sprintf("%.*s", maxRunes, text); len(short) < len(text) {
		return short + "..."
	}
	return text
}

// say writes one line of progress.
func say(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), printable(fmt.Sprintf(format, args...)))
}
