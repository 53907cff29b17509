package starter

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// Temporal allows 400 bytes for a summary and 20 KB for details, as JSON.
// These bounds keep the largest task inside both.
const (
	summarySpanBytes = 160
	detailSpanBytes  = 240
	detailRows       = 8
)

// staticSummary is the line of Markdown that stands for a task in Temporal's web UI.
func staticSummary(task tes.Task) string {
	if len(task.Executors) == 0 {
		return codeSpan(task.Name, summarySpanBytes) // It is an operation.
	}
	first := task.Executors[0]
	title := task.Name
	if strings.TrimSpace(title) == "" {
		title = strings.Join(first.Command, " ")
	}
	return codeSpan(title, summarySpanBytes) + " in " + codeSpan(first.Image, summarySpanBytes)
}

// staticDetails is the Markdown that describes a task in Temporal's web UI.
func staticDetails(s api.Submission) string {
	task := s.Task
	span := func(text string) string { return codeSpan(text, detailSpanBytes) }
	var page strings.Builder
	for _, field := range [][2]string{{"Name", task.Name}, {"Description", task.Description}, {"Owner", s.Owner}} {
		if field[1] != "" {
			fmt.Fprintf(&page, "**%s** %s\n\n", field[0], span(field[1]))
		}
	}
	section(&page, "Executors", task.Executors, func(e tes.Executor) string {
		return span(strings.Join(e.Command, " ")) + " in " + span(e.Image)
	})
	section(&page, "Inputs", task.Inputs, func(in tes.Input) string {
		if in.Inline() {
			return span(in.Path) + ", inline"
		}
		// A query may hold the signature of a presigned URL.
		source, _, _ := strings.Cut(in.URL, "?")
		return span(in.Path) + " from " + span(source)
	})
	section(&page, "Outputs", task.Outputs, func(out tes.Output) string {
		return span(out.Path) + " to " + span(out.URL)
	})
	section(&page, "Tags", slices.Sorted(maps.Keys(task.Tags)), func(key string) string {
		return span(key + "=" + task.Tags[key])
	})
	return strings.TrimSpace(page.String())
}

func section[T any](page *strings.Builder, title string, items []T, row func(T) string) {
	if len(items) == 0 {
		return
	}
	fmt.Fprintf(page, "**%s**\n\n", title)
	for i, item := range items {
		if i == detailRows {
			fmt.Fprintf(page, "- and %d more\n", len(items)-i)
			break
		}
		fmt.Fprintf(page, "- %s\n", row(item))
	}
	page.WriteString("\n")
}

// codeSpan returns text as a Markdown code span of at most limit bytes as
// JSON. Backslash escapes would not do: renderers still turn URLs into links.
func codeSpan(text string, limit int) string {
	runes := []rune(text)
	for keep := min(len(runes), limit); ; keep = keep * 9 / 10 {
		shown := strings.Map(printable, string(runes[:keep]))
		if keep < len(runes) {
			shown += "…"
		}
		if span := fenced(shown); len(encode(span)) <= limit {
			return span
		}
	}
}

// printable removes line breaks, which could end the span's paragraph.
func printable(r rune) rune {
	if !unicode.IsPrint(r) {
		return ' '
	}
	return r
}

func fenced(text string) string {
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}
