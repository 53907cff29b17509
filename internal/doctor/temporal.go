package doctor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
)

// connect returns nil unless the Temporal namespace answers.
func (c *checkup) connect(ctx context.Context) client.Client {
	const check, remedy = "temporal", "correct temporal.address or TEMPORAL_ADDRESS, and the TLS settings or the API key"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	settings := c.config.Temporal
	temporal, err := c.config.Dial(ctx)
	if err != nil {
		c.fail(check, remedy, "cannot reach %s: %v", settings.Address, err)
		return nil
	}
	_, err = temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: settings.Namespace})
	if err == nil {
		c.pass(check, "%s serves the namespace %s", settings.Address, settings.Namespace)
		return temporal
	}
	temporal.Close()
	if _, missing := errors.AsType[*serviceerror.NamespaceNotFound](err); missing {
		c.fail(check, `create it with "temporal operator namespace create", or correct temporal.namespace`, "%s has no namespace %s", settings.Address, settings.Namespace)
	} else {
		c.fail(check, remedy, "cannot read the namespace %s at %s: %v", settings.Namespace, settings.Address, err)
	}
	return nil
}

func (c *checkup) checkSearchAttributes(ctx context.Context, temporal client.Client) {
	const check = "search attributes"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	listed, err := temporal.OperatorService().ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: c.config.Temporal.Namespace})
	wanted := config.SearchAttributes()
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if listed.GetCustomAttributes()[name] != wanted[name] {
			missing = append(missing, name+" ("+wanted[name].String()+")")
		}
	}
	switch names := strings.Join(missing, ", "); {
	case err != nil:
		c.warn(check, "have Temporal's administrator confirm "+names, "cannot list them: %v", err)
	case len(missing) > 0:
		c.fail(check, `restart the control pool, which registers them, or use "temporal operator search-attribute create"`, "the namespace lacks %s", names)
	default:
		c.pass(check, "all %d are registered", len(wanted))
	}
}

func (c *checkup) checkSchedule(ctx context.Context, temporal client.Client) {
	const check = "schedule"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	switch described, err := temporal.ScheduleClient().GetHandle(ctx, api.SweepSchedule).Describe(ctx); {
	case err != nil:
		c.fail(check, "restart the control pool, which creates it", "cannot read the Schedule %s: %v", api.SweepSchedule, err)
	case described.Schedule.State.Paused:
		c.warn(check, "temporal schedule toggle --unpause --schedule-id "+api.SweepSchedule, "%s is paused, so orphans stay", api.SweepSchedule)
	default:
		c.pass(check, "%s is active", api.SweepSchedule)
	}
}
