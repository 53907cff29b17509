package server

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

// cutRun takes /runs/NAME from the start of a path. It reads the escaped path, so that a name may hold a slash.
func cutRun(u *url.URL) (run, rest string, err error) {
	below, found := strings.CutPrefix(strings.TrimLeft(u.EscapedPath(), "/"), "runs/")
	if !found {
		return "", u.Path, nil
	}
	name, rest, _ := strings.Cut(below, "/")
	// The escapes of an escaped path are valid.
	run, _ = url.PathUnescape(name)
	rest, _ = url.PathUnescape(rest)
	if run == "" || !utf8.ValidString(run) {
		return "", "", problemf(http.StatusBadRequest, "the path must name a run in UTF-8, as in /runs/nightly/ga4gh/tes/v1/tasks; it is %.200q", u.Path)
	}
	return run, rest, nil
}

// bindRun puts a task in the run that the path names, whatever its own tag says.
func (r request) bindRun(task *tes.Task) {
	if r.run == "" {
		return
	}
	if task.Tags == nil {
		task.Tags = map[string]string{}
	}
	task.Tags[tes.TagRun] = r.run
}

func (h *handler) runReport(ctx context.Context, r request) (any, error) {
	query := readParameters(r.URL.RawQuery)
	run, owner := query.run(r.run), cmp.Or(query.first("owner"), r.ownerFilter())
	if err := query.faults.Err(); err != nil {
		return nil, err
	}
	if !r.sees(owner) {
		return starter.NewRunReport(nil), nil
	}
	release, err := h.limits.admitRun(ctx, r.caller)
	if err != nil {
		return nil, err
	}
	defer release()
	return h.client.RunReport(ctx, run, owner)
}
