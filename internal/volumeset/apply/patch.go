package apply

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// fields is an object in a JSON merge patch.
type fields map[string]any

// send delivers a merge patch to the named object.
type send func(ctx context.Context, name string, body []byte) error

// patcher adapts the Patch method of any typed client.
func patcher[T any](patch func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)) send {
	return func(ctx context.Context, name string, body []byte) error {
		return written(patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{}))
	}
}

func merge(ctx context.Context, send send, name string, patch fields) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return send(ctx, name, body)
}

// patch changes the step's object, if it is still as it was observed.
func (c change) patch(ctx context.Context, send send, patch fields) error {
	patch["metadata"] = fields{"resourceVersion": c.ResourceVersion}
	return merge(ctx, send, c.Name, patch)
}

func written[T any](_ T, err error) error { return err }
