package cli

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/starter"
)

func cacheCommand() *cobra.Command {
	return group("cache", "Look after the input cache",
		onCache("list [URL...]", "List the cached files, or those at or below some URLs", 0, (*starter.Client).ListCache),
		onCache("warm URL...", "Fetch files or directories into the cache", 1, (*starter.Client).WarmCache),
		onCache("drop URL...", "Remove the files at or below some URLs from the cache", 1, (*starter.Client).DropCache))
}

func onCache(use, short string, urls int, operate func(*starter.Client, context.Context, string, ...string) (starter.CacheResult, error)) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: takes(cobra.MinimumNArgs(urls))}
	profile := cmd.Flags().String("profile", "", "the storage `PROFILE` whose cache and credentials to use")
	return showing(cmd, drawCache, func(s session, args []string) (starter.CacheResult, error) {
		result, err := operate(s.Client, cmd.Context(), *profile, args...)
		for _, note := range result.Notes {
			say(cmd, "%s", note)
		}
		return result, err
	})
}

func drawCache(t *Table, result starter.CacheResult) {
	t.Row("URL", "SIZE", "LAST USED")
	for _, entry := range result.Entries {
		t.Row(entry.URL, humanize.IBytes(uint64(entry.Bytes)), entry.Used.Local().Format(time.DateTime))
	}
}
