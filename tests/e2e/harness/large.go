package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// Gather returns a task that counts its inputs, which have paths and names as long as an engine makes them. url gives each one's.
func (s *Stowage) Gather(inputs int, url func(shard int) string) tes.Task {
	const root = "/cromwell-executions/joint_genotyping/6f1d0c52-9c1e-4f0a-8b53-0d6c1a7e42b9/call-gather/inputs"
	task := s.Script("find " + root + " -type f | wc -l")
	for i := range inputs {
		task.Inputs = append(task.Inputs, tes.Input{
			Name: fmt.Sprint("joint_genotyping.gather.shards.", i), Description: "joint_genotyping.gather.shards" + strings.Repeat(".", 40), Type: tes.File, URL: url(i),
			Path: fmt.Sprintf("%s/%d/call-haplotype_caller/shard-%[2]d/execution/sample-%[2]d.g.vcf.gz", root, i),
		})
	}
	return task
}

// HistoryBytes returns the size of a task's history.
func (s *Stowage) HistoryBytes(t testing.TB, id api.TaskID) int64 {
	t.Helper()
	described, err := s.Temporal.DescribeWorkflowExecution(Context(t), string(id), "")
	require.NoError(t, err)
	return described.GetWorkflowExecutionInfo().GetHistorySizeBytes()
}
