package apply

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/internal/payload"
)

// fields is an object in a JSON merge patch.
type fields map[string]any

// patcher is the Patch method of any typed client.
type patcher[T any] func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)

func merge[T any](ctx context.Context, send patcher[T], name string, patch fields) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return written(send(ctx, name, types.MergePatchType, body, metav1.PatchOptions{}))
}

// patchSpec changes the spec of a step's object, if that is still as it was observed.
func patchSpec[T any](ctx context.Context, send patcher[T], step payload.SetStep, spec any) error {
	return merge(ctx, send, step.Name, fields{"metadata": fields{"resourceVersion": step.ResourceVersion}, "spec": spec})
}

func written[T any](_ T, err error) error { return err }
