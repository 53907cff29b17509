package ui

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

const pageSize = 50

var listedStates = []tes.State{tes.Queued, tes.Initializing, tes.Running, tes.Complete, tes.ExecutorError, tes.SystemError, tes.Canceling, tes.Canceled}

// link is an entry of a row of tabs.
type link struct {
	Label, URL string
	Current    bool
}

type listPage struct {
	// Filters holds those that are set.
	Filters url.Values
	States  []link
	Tasks   []starter.Summary
	// First and Next are the addresses of other pages, if there are any.
	First, Next string
}

func (d *dashboard) list(ctx context.Context, v visit) error {
	query, filters := v.URL.Query(), url.Values{}
	for _, name := range []string{"name", "state", "run", "tag", "owner"} {
		if value := query.Get(name); value != "" {
			filters.Set(name, value)
		}
	}
	if id := api.TaskID(strings.TrimSpace(filters.Get("name"))); id.Generated() {
		if _, err := v.viewer.Get(ctx, id); err == nil {
			return v.redirect(taskURL(id))
		}
	}
	if d.skipRefresh(v) {
		return nil
	}
	request := starter.ListRequest{Filter: filterOf(filters), PageSize: pageSize, PageToken: query.Get("page")}
	found, err := v.viewer.List(ctx, request)
	if err != nil {
		return err
	}
	content := listPage{Filters: filters, Tasks: found.Tasks, States: []link{{"All", listURL(filters, "state", ""), request.State == ""}}}
	for _, state := range listedStates {
		content.States = append(content.States, link{stateLabel(state), listURL(filters, "state", string(state)), request.State == state})
	}
	if request.PageToken != "" {
		content.First = listURL(filters, "page", "")
	}
	if found.NextPageToken != "" {
		content.Next = listURL(filters, "page", found.NextPageToken)
	}
	return v.render(http.StatusOK, "list", page{Title: "Tasks", Section: "tasks", Live: true, Content: content})
}

func filterOf(filters url.Values) starter.Filter {
	filter := starter.Filter{
		NamePrefix: filters.Get("name"), State: tes.State(strings.ToUpper(filters.Get("state"))), Run: filters.Get("run"), Owner: filters.Get("owner"),
	}
	if filters.Has("tag") {
		parts := tagFilter.FindStringSubmatch(filters.Get("tag"))
		filter.Tags = map[string]string{unescapeKey.Replace(parts[1]): parts[2]}
	}
	return filter
}

// A filter by tag is KEY or KEY=VALUE. A backslash lets a key hold an equals sign.
var (
	tagFilter   = regexp.MustCompile(`(?s)^((?:\\[\\=]|[^=])*)=?(.*)$`)
	escapeKey   = strings.NewReplacer(`\`, `\\`, `=`, `\=`)
	unescapeKey = strings.NewReplacer(`\\`, `\`, `\=`, `=`)
)

func tagURL(key, value string) string {
	return listURL(url.Values{}, "tag", escapeKey.Replace(key)+"="+value)
}

// listURL returns the address of a list with one parameter changed. An empty value removes it.
func listURL(filters url.Values, name, value string) string {
	changed := maps.Clone(filters)
	if changed.Set(name, value); value == "" {
		changed.Del(name)
	}
	return (&url.URL{Path: Root, RawQuery: changed.Encode()}).String()
}
