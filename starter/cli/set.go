package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	setplan "github.com/stowage-dev/stowage/internal/volumeset/plan"
	"github.com/stowage-dev/stowage/starter"
)

// Each look at a set is a workflow, so a long wait slows down.
const (
	setPollLeast = 500 * time.Millisecond
	setPollMost  = 10 * time.Second
)

func setCommand() *cobra.Command {
	return namespacedGroup("set", "Manage VolumeSets: replicated services and their storage",
		setApplyCommand(), setGetCommand(), setListCommand(), setDeleteCommand())
}

func setApplyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "apply FILE", Short: "Create or change a set", Args: takes(cobra.ExactArgs(1))}
	wait := cmd.Flags().Bool("wait", false, "return once the replicas are ready, or suspended")
	var wanted v1alpha1.VolumeSet
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		data, err := readFile(cmd, args[0])
		if err != nil {
			return err
		}
		if wanted, err = setplan.Read(data); err != nil {
			return fmt.Errorf("%s is not a valid set:\n%w", fileLabel(args[0]), err)
		}
		if given := namespaceFlag(cmd); given != "" && wanted.Namespace != "" && given != wanted.Namespace {
			return misuse("--namespace is %q, but the set is in %q", given, wanted.Namespace)
		}
		return nil
	}
	return showing(cmd, drawSet, func(s session, _ []string) (*v1alpha1.VolumeSet, error) {
		wanted.Namespace = cmp.Or(wanted.Namespace, s.namespaceOf(cmd))
		set, err := s.ApplySet(cmd.Context(), wanted)
		if err != nil || !*wait {
			return set, err
		}
		return s.followSet(cmd, set, setSettled)
	})
}

func setGetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: "Show a set", Args: takes(cobra.ExactArgs(1))}
	return showing(cmd, drawSet, func(s session, args []string) (*v1alpha1.VolumeSet, error) {
		return s.GetSet(cmd.Context(), api.SetRef{Namespace: s.namespaceOf(cmd), Name: args[0]})
	})
}

func setListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List sets", Args: takes(cobra.NoArgs)}
	everywhere := cmd.Flags().BoolP("all-namespaces", "A", false, "list the sets of every namespace")
	return showing(cmd, drawSets, func(s session, _ []string) (api.SetPage, error) {
		all := api.SetPage{Sets: []api.SetSummary{}}
		for more := true; more; more = all.Continue != "" {
			page, err := s.ListSets(cmd.Context(), api.SetQuery{Namespace: s.namespaceOf(cmd), AllNamespaces: *everywhere, Continue: all.Continue})
			if err != nil {
				return api.SetPage{}, err
			}
			all.Sets, all.Continue = append(all.Sets, page.Sets...), page.Continue
		}
		return all, nil
	})
}

func setDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME", Short: "Delete a set, and its claims if its policy says so", Args: takes(cobra.ExactArgs(1))}
	wait := cmd.Flags().Bool("wait", true, "return once the cleanup is over")
	return connected(cmd, func(s session, args []string) error {
		set, err := s.DeleteSet(cmd.Context(), api.SetRef{Namespace: s.namespaceOf(cmd), Name: args[0]})
		if err != nil {
			return err
		}
		say(cmd, "deleting set %s with whenDeleted: %s", set.Name, set.Spec.Storage.PVCRetentionPolicy.WhenDeleted)
		if !*wait {
			return nil
		}
		_, err = s.followSet(cmd, set, func(*v1alpha1.VolumeSet) bool { return false })
		if errors.Is(err, starter.ErrNoSet) {
			return nil
		}
		return err
	})
}

// followSet says what a set waits for until it is done, or gone.
func (s session) followSet(cmd *cobra.Command, set *v1alpha1.VolumeSet, done func(*v1alpha1.VolumeSet) bool) (*v1alpha1.VolumeSet, error) {
	ctx, followed, said := cmd.Context(), setplan.VersionOf(set), ""
	for pause := setPollLeast; !done(set); pause = min(pause*5/4, setPollMost) {
		if ready := condition(set.Status.Conditions, v1alpha1.SetReady); ready.ObservedGeneration == set.Generation && ready.Status == metav1.ConditionFalse && ready.Message != said {
			said = ready.Message
			say(cmd, "%s: %s", ready.Reason, said)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
		var err error
		if set, err = s.GetSet(ctx, followed.SetRef); err != nil {
			return nil, err
		}
		if set.UID != followed.UID {
			return nil, fmt.Errorf("set %q was replaced: %w", set.Name, starter.ErrNoSet)
		}
	}
	return set, nil
}

func setSettled(set *v1alpha1.VolumeSet) bool {
	ready := condition(set.Status.Conditions, v1alpha1.SetReady)
	return ready.ObservedGeneration == set.Generation && (ready.Status == metav1.ConditionTrue || ready.Reason == v1alpha1.SetReasonSuspended)
}

func drawSet(t *Table, set *v1alpha1.VolumeSet) {
	policy := set.Spec.Storage.PVCRetentionPolicy
	t.field("Set", set.Namespace+"/"+set.Name)
	t.field("Class", set.Spec.Storage.StorageClass)
	t.field("Claims", fmt.Sprintf("whenDeleted: %s, whenScaled: %s", policy.WhenDeleted, policy.WhenScaled))
	if set.Status.ObservedGeneration != set.Generation {
		t.field("State", "the latest change has yet to be acted on")
		return
	}
	t.field("Replicas", fmt.Sprintf("%d of %d ready", set.Status.ReadyReplicas, set.Status.Replicas))
	for _, volume := range set.Status.Volumes {
		t.field("Volume "+volume.Name, fmt.Sprintf("%d of %d claims have %s", volume.Expanded, volume.Claims, &volume.Size))
	}
	for _, condition := range set.Status.Conditions {
		t.field(condition.Type, fmt.Sprintf("%s (%s): %s", condition.Status, condition.Reason, condition.Message))
	}
}

func drawSets(t *Table, page api.SetPage) {
	t.Row("NAMESPACE", "NAME", "READY", "STATE", "VOLUMES")
	for _, set := range page.Sets {
		t.Row(set.Namespace, set.Name, fmt.Sprintf("%d/%d", set.Status.ReadyReplicas, set.Status.Replicas),
			condition(set.Status.Conditions, v1alpha1.SetReady).Reason, condition(set.Status.Conditions, v1alpha1.SetExpanded).Reason)
	}
}
