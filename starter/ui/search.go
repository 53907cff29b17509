package ui

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/stowage-dev/stowage/starter"
)

const (
	maxQueryBytes = 200
	// A search stops at maxMatches, at maxSearchBytes or at the request's timeout, and offers to go on.
	maxMatches     = 200
	maxSearchBytes = 1 << 30
	searchBlock    = 4 << 20
	// contextBytes is the most that is shown of a line on each side of a match.
	contextBytes = 160
)

type searchPage struct {
	starter.Record
	Query string
}

type match struct {
	Offset               int64
	Before, Found, After string
}

// searchGroup is some matches in one log.
type searchGroup struct {
	Label string
	// URL lacks only an offset.
	URL     string
	Matches []match
}

type searchEnd struct {
	Matches  int
	Searched int64
	// Next is where to go on, if the search stopped early, and Problem is why, if no bound made it.
	Next, Problem string
}

// search looks through a task's logs in order, and sends each match as it is found.
func (d *dashboard) search(ctx context.Context, v visit) error {
	record, err := v.viewer.Get(ctx, v.taskID())
	if err != nil {
		return err
	}
	query := v.URL.Query()
	text := query.Get("q")
	if text == "" || len(text) > maxQueryBytes || strings.ContainsAny(text, "\r\n") {
		return problemf(http.StatusBadRequest, "q: the text to search for must be one line of 1 to %d bytes", maxQueryBytes)
	}
	from, err := offset(query, "from")
	if err != nil {
		return err
	}
	if err := d.searches.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.searches.Release(1)
	logs, err := d.Client.OpenLogs(ctx, record)
	first := 0
	if err == nil && query.Has("log") {
		first, err = findLog(logs, query.Get("log"))
	}
	if err != nil {
		return err
	}
	title := "Search of " + cmp.Or(record.Task.Name, string(record.ID))
	if err := v.render(http.StatusOK, "search", page{Title: title, Section: "tasks", Content: searchPage{record, text}}); err != nil {
		return err
	}
	end, err := streamMatches(v, logs, first, from, text)
	if err != nil && ctx.Err() == nil {
		end.Problem = d.explain(v, err).Message
	}
	_ = v.stream("search-end", end) // Only the connection can fail, and then there is nobody to tell.
	return nil
}

// streamMatches sends the matches from an offset in logs[first] on.
func streamMatches(v visit, logs []starter.LogFile, first int, from int64, text string) (end searchEnd, _ error) {
	address := taskURL(v.taskID())
	for _, file := range logs[first:] {
		group := searchGroup{Label: logLabel(file, logs), URL: fmt.Sprintf("%s?log=%s&at=", address, logName(file))}
		for from < file.Size() {
			end.Next = fmt.Sprintf("%s/search?q=%s&log=%s&from=%d", address, url.QueryEscape(text), logName(file), from)
			if end.Matches == maxMatches || end.Searched >= maxSearchBytes {
				return end, nil
			}
			matches, next, err := searchFrom(file, from, text, maxMatches-end.Matches)
			if group.Matches = matches; err == nil {
				err = v.stream("search-matches", group)
			}
			if err != nil {
				return end, err
			}
			end.Matches, end.Searched, from = end.Matches+len(matches), end.Searched+next-from, next
		}
		from = 0
	}
	end.Next = ""
	return end, nil
}

// searchFrom finds up to limit matches that start in one block, and says where to go on.
// It ignores the case of ASCII letters, and skips a match that shows in the context of the one before.
func searchFrom(file starter.LogFile, from int64, text string, limit int) (matches []match, next int64, _ error) {
	base, next := max(0, from-contextBytes), min(file.Size(), from+searchBlock)
	data, err := readRange(file, base, min(file.Size(), next+int64(len(text))+contextBytes))
	if err != nil {
		return nil, from, err
	}
	folded, wanted := foldCase(data), foldCase([]byte(text))
	for at := int(from - base); ; {
		i := bytes.Index(folded[at:], wanted)
		start := at + i
		if i < 0 || base+int64(start) >= next {
			return matches, max(next, base+int64(at)), nil
		}
		near := max(0, start-contextBytes)
		stop := start + len(wanted)
		left, right := lineAround(data[near:min(len(data), stop+contextBytes)], start-near)
		at = near + right
		matches = append(matches, match{base + int64(start), excerptText(data[near+left : start]), string(data[start:stop]), excerptText(data[stop:at])})
		if len(matches) == limit {
			return matches, base + int64(at), nil
		}
	}
}

// foldCase keeps every byte in its place, as bytes.ToLower does not.
func foldCase(data []byte) []byte {
	folded := make([]byte, len(data))
	for i, b := range data {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		folded[i] = b
	}
	return folded
}

// excerptText drops what the cut has left of a character.
func excerptText(data []byte) string { return strings.ToValidUTF8(logText(data), "") }
