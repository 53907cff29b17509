package bench

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

var logMegabytes = flag.Int("log-mb", 100, "the size of the log in the dashboard's benchmark")

// listPause outlasts the time for which the server shares one list's result, so that each sample asks Temporal.
const listPause = 600 * time.Millisecond

// BenchmarkDashboardList times pages of a crowd of tasks. They are workflows in
// a Temporal namespace of their own, which no worker runs, so all stay QUEUED.
func BenchmarkDashboardList(b *testing.B) {
	address := harness.FreeAddress(b)
	in := harness.Install(b, harness.Options{Document: `Kubernetes: {WorkerImage: "${STOWAGE_IMAGE}"}`, Settings: map[string]string{"server.listen": address}})
	// The worker has registered the search attributes.
	in.Kill(b)
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(8)
	for i := range *crowdSize {
		group.Go(func() error {
			task := in.Script("true")
			task.Name, task.Tags = fmt.Sprintf("align (sample %d)", i), map[string]string{"run": fmt.Sprint("run-", i%100)}
			_, err := in.Client.Submit(ctx, task)
			return err
		})
	}
	require.NoError(b, group.Wait())
	harness.Eventually(b, func(c *assert.CollectT) {
		page, err := in.Client.List(b.Context(), starter.ListRequest{Filter: starter.Filter{NamePrefix: fmt.Sprintf("align (sample %d)", *crowdSize-1)}})
		require.NoError(c, err)
		assert.NotEmpty(c, page.Tasks)
	})

	server := in.Command(b.Context(), "stowage", "server")
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(b, server.Start())
	b.Cleanup(func() { _ = server.Wait() }) // The benchmark's context kills it.
	root := "http://" + address + "/ui/"
	harness.Eventually(b, func(c *assert.CollectT) {
		_, err := fetchPage(b.Context(), root)
		assert.NoError(c, err)
	})
	timePage(b, "list", root, "Next page", listPause)
	timePage(b, "by-name", root+"?name=align+(sample+7)", "align (sample 7)</a>", listPause)
	timePage(b, "by-run", root+"?run=run-7", "run-7</a>", listPause)
	timePage(b, "run", root+"runs/run-7", "Steps", listPause)
}

// BenchmarkDashboardLog times the page, a search and the download of a task that printed a large log, in the lab's own installation.
func BenchmarkDashboardLog(b *testing.B) {
	s := harness.Shared(b)
	script := fmt.Sprintf(`yes "$(seq -s ' ' 36)" | head -c %d; echo; echo the last line`, *logMegabytes*1_000_000)
	page := s.Lab.StowageURL + "/ui/tasks/" + string(s.Run(b, s.Script(script), tes.Complete).ID)
	whole, err := fetchPage(b.Context(), page+"/download?log=0.0.stdout")
	require.NoError(b, err)
	require.Equal(b, *logMegabytes*1_000_000+len("\nthe last line\n"), len(whole)) //nolint:testifylint // Len would print the log.

	timePage(b, "page", page, "\nthe last line\n", 0)
	timePage(b, "middle", fmt.Sprint(page, "?at=", len(whole)/2), `id="found"`, 0)
	timePage(b, "search", page+"/search?q=last+line", "1 match", 0)
	timePage(b, "download", page+"/download?log=0.0.stdout", "the last line", 0)
}

// timePage reports the median time until the last byte of a page that must hold a text.
func timePage(b *testing.B, name, address, want string, pause time.Duration) {
	b.Helper()
	times := make([]time.Duration, 7)
	for i := range times {
		time.Sleep(pause)
		start := time.Now()
		page, err := fetchPage(b.Context(), address)
		times[i] = time.Since(start)
		require.NoError(b, err)
		require.True(b, strings.Contains(page, want), "%s lacks %q", address, want) //nolint:testifylint // Contains would print the log.
	}
	b.Logf("%s: %s", name, spread(times))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*median(times).Seconds(), name+"-ms")
}

func fetchPage(ctx context.Context, address string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("GET %s: %s", address, response.Status)
	}
	page, err := io.ReadAll(response.Body)
	return string(page), err
}
