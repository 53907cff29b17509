package doctor

import (
	"context"
	"slices"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/task/archive"
)

// ExamineArchive tries the archive, if there is one, with this process's keys.
func ExamineArchive(ctx context.Context, c *config.Config) []api.Finding {
	const check = "archive"
	if c.Archive.URL == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var f findings
	// Each namespace of tasks has keys to the archive, or its folder, and Stowage cannot tell how far those reach.
	shared := slices.ContainsFunc(c.JobsNamespaces(), func(namespace string) bool { return namespace != c.Namespace })
	switch err := archive.Archive(c.Archive.Archive).Probe(ctx); {
	case err != nil:
		f.fail(check, "let Stowage's Pods write, read, list and delete there; until then records last only as long as their histories",
			"the cluster pool cannot use %s: %v", c.Archive.URL, err)
	case c.Archive.PayloadKeysDir != "":
		f.pass(check, "%s can be written, and its records are encrypted", c.Archive.URL)
	case shared:
		f.warn(check, "set the chart's temporal.payloadKeysSecret, or make sure that the tasks' namespaces cannot read records/",
			"%s can be written, but its records are not encrypted, and other namespaces have access to it", c.Archive.URL)
	default:
		f.pass(check, "%s can be written, and its records are not encrypted", c.Archive.URL)
	}
	return f
}
