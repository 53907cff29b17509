package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

func TestATaskNamesOnlyAQueueThatItsPolicyLists(t *testing.T) {
	const listed = "Kubernetes: {Queues: [day, night]}"
	for _, c := range []struct{ document, asked, want, refusal string }{
		{document: "", asked: "", want: ""},
		{document: "", asked: "any", want: "any"},
		{document: listed, asked: "", want: "day"},
		{document: listed, asked: "night", want: "night"},
		{document: listed, asked: "theirs", refusal: `backend_parameters.queue: "theirs" is not one of the configured names`},
	} {
		task := simpleTask()
		task.Resources.BackendParameters = map[string]string{"queue": c.asked}
		built, err := plan.Build(request(t, c.document, task))
		if c.refusal != "" {
			require.ErrorContains(t, err, c.refusal)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, c.want, built.Jobs[0].Entry.Queue, c)
	}
}

func TestAQueueReservesTheMostThatATaskMayUse(t *testing.T) {
	task := writing("/out/a")
	task.Resources.CPUCores, task.Resources.RAMGb, task.Resources.BackendParameters = 4, 1, map[string]string{"max_ram_gb": "8"}
	inEachLayout(t, classClaim+withS3, task, func(t *testing.T, built payload.Plan) {
		worker := &built.Jobs[0].Object

		plan.Enqueue(worker, built.Jobs[0].Entry)

		pod := worker.Spec.Template.Spec
		cores, bytes := pod.Overhead.Cpu().AsApproximateFloat64(), pod.Overhead.Memory().Value()
		for _, container := range pod.Containers {
			cores, bytes = cores+container.Resources.Requests.Cpu().AsApproximateFloat64(), bytes+container.Resources.Requests.Memory().Value()
		}
		assert.InDelta(t, 4, cores, 0.1)
		assert.InDelta(t, 8<<30, bytes, 128<<20)
		assert.Empty(t, plan.TidyJob(worker, nil).Object.Spec.Template.Spec.Overhead)
	})
}
