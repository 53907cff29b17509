package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
)

// ErrNoPlan is wrapped by the error for a Job that has neither copy of its plan.
var ErrNoPlan = errors.New("no storage plan")

// Recover reads a task's cleanup back from its worker Job. Either copy of the
// plan serves. Two that differ, or one that is not this Job's, prove nothing.
func Recover(worker *batchv1.Job) (payload.Cleanup, error) {
	type copyOfPlan struct{ place, text string }
	copies := []copyOfPlan{{"annotation " + api.AnnotationPlan, worker.Annotations[api.AnnotationPlan]}}
	if main := workerContainer(worker); main != nil {
		copies = append(copies, copyOfPlan{"variable " + api.EnvPlan, envValue(main, api.EnvPlan)})
	}
	var plans []payload.StoragePlan
	for _, c := range slices.DeleteFunc(copies, func(c copyOfPlan) bool { return c.text == "" }) {
		stored, err := decodeStored(c.text, worker)
		if err != nil {
			return payload.Cleanup{}, fmt.Errorf("the storage plan in the %s is invalid: %w", c.place, err)
		}
		plans = append(plans, stored)
	}
	switch {
	case len(plans) == 0:
		return payload.Cleanup{}, fmt.Errorf("%w in the annotation %s or the variable %s", ErrNoPlan, api.AnnotationPlan, api.EnvPlan)
	case !reflect.DeepEqual(plans[0], plans[len(plans)-1]):
		return payload.Cleanup{}, fmt.Errorf("the storage plans in the annotation %s and the variable %s conflict", api.AnnotationPlan, api.EnvPlan)
	}
	return payload.Cleanup{Storage: plans[0], Wipe: wipeJob(worker, plans[0])}, nil
}

// decodeStored checks only what ownership rests on. Mounts and routes are left
// alone, so that stricter rules for them can never block a cleanup.
func decodeStored(text string, worker *batchv1.Job) (payload.StoragePlan, error) {
	var stored payload.StoragePlan
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return stored, fmt.Errorf("it is not JSON of the right shape: %w", err)
	}
	_, hasWorkspace := stored.WorkspaceVolume()
	switch {
	case stored.Version != payload.PlanVersion:
		return stored, fmt.Errorf("it has version %d, and this release reads version %d", stored.Version, payload.PlanVersion)
	case string(stored.TaskID) != worker.Name || stored.Namespace != worker.Namespace:
		return stored, fmt.Errorf("it is that of task %s in namespace %s", stored.TaskID, stored.Namespace)
	case stored.Installation != worker.Labels[api.LabelInstallation]:
		return stored, fmt.Errorf("it is that of installation %s", stored.Installation)
	case !hasWorkspace && !stored.NoWorkspace || !strings.HasPrefix(stored.WorkDir, "/"):
		return stored, errors.New("it lacks a workspace")
	}
	for _, name := range stored.Holdings().Names() {
		if !strings.Contains(name, worker.Name) {
			return stored, fmt.Errorf("it would delete %q, which is not named after the task", name)
		}
	}
	return stored, nil
}
