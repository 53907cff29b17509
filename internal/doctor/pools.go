package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
)

const (
	// A poll lasts about a minute, but Temporal lists a poller for five.
	pollerFreshness = 90 * time.Second
	// The time allows for a trial of more than one image.
	examineTimeout = 3 * time.Minute
)

// checkPollers reports whether both pools that every task needs are at work.
func (c *checkup) checkPollers(ctx context.Context, temporal client.Client) bool {
	polled := func(pool api.Pool, kind enums.TaskQueueType) bool {
		return c.checkQueue(ctx, temporal, pool.Queue(), kind, fmt.Sprintf(`read the log of the Deployment stowage-%s, or run "stowage worker --pool %[1]s"`, pool))
	}
	control, cluster := polled(api.PoolControl, enums.TASK_QUEUE_TYPE_WORKFLOW), polled(api.PoolCluster, enums.TASK_QUEUE_TYPE_ACTIVITY)
	if !control || !cluster {
		c.warn("pools", "start the pools, and check again", "permissions, storage and the image are not checked, since only the pools can tell")
	}
	return control && cluster
}

func (c *checkup) checkAgents(ctx context.Context, temporal client.Client, owners []string) {
	for _, owner := range owners {
		c.checkQueue(ctx, temporal, api.StorageQueue(owner), enums.TASK_QUEUE_TYPE_ACTIVITY,
			fmt.Sprintf(`read the log of the owner's agent, or run "stowage worker --pool %s --owner %s" on its host`, api.PoolStorage, owner))
	}
}

func (c *checkup) checkQueue(ctx context.Context, temporal client.Client, queue string, kind enums.TaskQueueType, remedy string) bool {
	const check = "pollers"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	described, err := temporal.DescribeTaskQueue(ctx, queue, kind)
	polling := 0
	for _, poller := range described.GetPollers() {
		if time.Since(poller.GetLastAccessTime().AsTime()) < pollerFreshness {
			polling++
		}
	}
	switch {
	case err != nil:
		c.fail(check, remedy, "cannot read the queue %s: %v", queue, err)
	case polling == 0:
		c.fail(check, remedy, "nothing polls the queue %s", queue)
	default:
		c.pass(check, "%d on the queue %s", polling, queue)
	}
	return polling > 0
}

// askPools adds the pools' findings, and returns what is left for the caller to check.
func (c *checkup) askPools(ctx context.Context, temporal client.Client) api.Examination {
	var examination api.Examination
	execution, err := temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		// No task's ID has a slash.
		ID:                       "doctor/" + rand.Text(),
		TaskQueue:                api.PoolControl.Queue(),
		WorkflowExecutionTimeout: examineTimeout,
	}, api.WorkflowExamine)
	if err == nil {
		err = execution.Get(ctx, &examination)
	}
	if err != nil {
		c.fail("pools", "see that both pools are running, at this command's version", "the pools did not answer: %v", err)
	}
	c.findings = append(c.findings, examination.Findings...)
	return examination
}
