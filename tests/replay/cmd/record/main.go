// Command record copies histories from the lab's Temporal into a folder: for
// each workflow type and each way that it ended, the shortest and the longest.
// It never replaces a history that is there, and passes over those that do not
// replay, as when a test's interceptor has changed a workflow's commands.
package main

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/tests/replay"
)

// maxHistoryBytes keeps the tests' outsized tasks out of the repository.
const maxHistoryBytes = 256 << 10

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: record FOLDER TAG")
		os.Exit(2)
	}
	if err := record(context.Background(), os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "record:", err)
		os.Exit(1)
	}
}

type candidate struct {
	namespace string
	*workflowpb.WorkflowExecutionInfo
}

func record(ctx context.Context, folder, tag string) error {
	temporal, err := client.DialContext(ctx, client.Options{HostPort: os.Getenv("TEMPORAL_ADDRESS")})
	if err != nil {
		return err
	}
	defer temporal.Close()
	service := temporal.WorkflowService()
	namespaces, err := service.ListNamespaces(ctx, &workflowservice.ListNamespacesRequest{PageSize: 1000})
	if err != nil {
		return err
	}
	kinds := map[string][]candidate{}
	for _, namespace := range namespaces.GetNamespaces() {
		name := namespace.GetNamespaceInfo().GetName()
		request := &workflowservice.ListWorkflowExecutionsRequest{
			Namespace: name, Query: fmt.Sprintf("TaskQueue = %q AND ExecutionStatus != 'Running' AND ExecutionStatus != 'Terminated'", api.PoolControl.Queue()),
		}
		for more := true; more; more = len(request.NextPageToken) > 0 {
			listed, err := service.ListWorkflowExecutions(ctx, request)
			if err != nil {
				return err
			}
			for _, info := range listed.GetExecutions() {
				if info.GetHistorySizeBytes() <= maxHistoryBytes && info.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_TIMED_OUT {
					kind := info.GetType().GetName() + "-" + strings.ToLower(info.GetStatus().String())
					kinds[kind] = append(kinds[kind], candidate{name, info})
				}
			}
			request.NextPageToken = listed.GetNextPageToken()
		}
	}
	for kind, candidates := range kinds {
		slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.GetHistoryLength(), b.GetHistoryLength()) })
		for _, length := range []string{"short", "long"} {
			if err := saveFirst(ctx, service, candidates, filepath.Join(folder, kind+"-"+length+"-"+tag+".json.gz")); err != nil {
				return err
			}
			slices.Reverse(candidates)
		}
	}
	return nil
}

func saveFirst(ctx context.Context, service workflowservice.WorkflowServiceClient, candidates []candidate, name string) error {
	for _, c := range candidates {
		request := &workflowservice.GetWorkflowExecutionHistoryRequest{Namespace: c.namespace, Execution: c.GetExecution()}
		var history historypb.History
		for more := true; more; more = len(request.NextPageToken) > 0 {
			page, err := service.GetWorkflowExecutionHistory(ctx, request)
			if err != nil {
				return err
			}
			history.Events, request.NextPageToken = append(history.Events, page.GetHistory().GetEvents()...), page.GetNextPageToken()
		}
		if err := replay.Check(&history); err != nil {
			fmt.Fprintf(os.Stderr, "record: passing over %s: %.200v\n", c.GetExecution().GetWorkflowId(), err)
			continue
		}
		return save(&history, name)
	}
	return nil
}

func save(history *historypb.History, name string) error {
	encoded, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(history)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	zipped := gzip.NewWriter(file)
	_, err = zipped.Write(encoded)
	return errors.Join(err, zipped.Close(), file.Close())
}
