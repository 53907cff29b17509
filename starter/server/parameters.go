package server

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/strict"
	"github.com/stowage-dev/stowage/starter"
)

// parameters reads a query string and collects its faults. Names match as a
// task's fields do, so pageSize is page_size. Unknown names are ignored.
type parameters struct {
	values url.Values
	faults fault.List
}

func readParameters(rawQuery string) *parameters {
	p := &parameters{values: url.Values{}}
	values, err := url.ParseQuery(rawQuery)
	if err != nil {
		// Dropping a filter that cannot be read would widen the list.
		p.faults.Add("", "the query string is malformed: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		folded := strict.Fold(name)
		p.values[folded] = append(p.values[folded], values[name]...)
	}
	return p
}

func (p *parameters) all(name string) []string { return p.values[strict.Fold(name)] }

func (p *parameters) first(name string) string { return p.values.Get(strict.Fold(name)) }

func (p *parameters) view() view {
	v := cmp.Or(view(strings.ToUpper(p.first("view"))), viewMinimal)
	if v != viewMinimal && v != viewBasic && v != viewFull {
		p.faults.Add("view", "%.64q must be MINIMAL, BASIC or FULL", p.first("view"))
	}
	return v
}

// run returns the run that the path or the query names.
func (p *parameters) run(inPath string) string {
	run := cmp.Or(p.first("run"), inPath)
	if inPath != "" && run != inPath {
		p.faults.Add("run", "%.64q is not the run that the path names, %.64q", run, inPath)
	}
	return run
}

func (p *parameters) listRequest(runInPath string) starter.ListRequest {
	return starter.ListRequest{
		Filter: starter.Filter{
			NamePrefix: p.first("name_prefix"),
			State:      tes.State(strings.ToUpper(p.first("state"))),
			Tags:       p.tags(),
			Run:        p.run(runInPath),
		},
		PageSize:  p.pageSize(),
		PageToken: p.first("page_token"),
	}
}

func (p *parameters) pageSize() int {
	text := cmp.Or(p.first("page_size"), "0")
	size, err := strconv.Atoi(text)
	if err != nil || size < 0 || size > starter.MaxPageSize {
		p.faults.Add("page_size", "%.64q must be a whole number from 1 to %d", text, starter.MaxPageSize)
	}
	return size
}

// tags pairs each tag_key with the tag_value in the same position, if any.
func (p *parameters) tags() map[string]string {
	keys, values := p.all("tag_key"), p.all("tag_value")
	if len(values) > len(keys) {
		p.faults.Add("tag_value", "is given more often than tag_key")
	}
	tags := map[string]string{}
	for i, key := range keys {
		var value string
		if i < len(values) {
			value = values[i]
		}
		if earlier := tags[key]; earlier != "" && value != "" && value != earlier {
			p.faults.Add("tag_key", "%.64q is given with two values, and a task has only one", key)
		}
		tags[key] = cmp.Or(value, tags[key])
	}
	return tags
}
