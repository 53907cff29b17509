package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/semaphore"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// PutInputs returns once a task's inputs are durable.
func (a Archive) PutInputs(ctx context.Context, inputs []tes.Input) (*api.ArchivedInputs, error) {
	sealed, key, size, err := protocol.SealInputs(inputs)
	if err == nil {
		err = a.put(ctx, protocol.ArchivedName(key), sealed)
	}
	if err != nil {
		return nil, fmt.Errorf("store the task's inputs in the archive %s: %w", a.URL, err)
	}
	return &api.ArchivedInputs{Key: key, Count: len(inputs), Bytes: size}, nil
}

// inMemory bounds the inputs that the activities of one process hold at once, by the size of their JSON.
var inMemory = semaphore.NewWeighted(2 * tes.MaxLargeTaskBytes)

// HoldInputs is Inputs for a caller that needs them until ctx ends. It waits while others hold too many.
func (a Archive) HoldInputs(ctx context.Context, archived api.ArchivedInputs) ([]tes.Input, error) {
	weight := min(max(archived.Bytes, 1), tes.MaxLargeTaskBytes)
	if err := inMemory.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { inMemory.Release(weight) })
	return a.Inputs(ctx, archived.Key)
}

// Inputs returns an api.PermanentError if another try would not help.
func (a Archive) Inputs(ctx context.Context, key []byte) (inputs []tes.Input, _ error) {
	if a.URL == "" {
		return nil, api.Permanentf("the task's inputs are in an archive, and archive.url is not set")
	}
	file, err := a.open(ctx, protocol.ArchivedName(key))
	if err == nil {
		defer file.Close()
		inputs, err = protocol.OpenInputs(file, key)
	}
	if err == nil {
		return inputs, nil
	}
	err = fmt.Errorf("read the task's inputs from the archive %s: %w", a.URL, err)
	if refusal, _ := errors.AsType[minio.ErrorResponse](err); refusal.Code == minio.NoSuchKey || refusal.Code == minio.NoSuchBucket ||
		errors.Is(err, fs.ErrNotExist) || errors.Is(err, protocol.ErrDamagedInputs) {
		return nil, api.Permanentf("%v", err)
	}
	return nil, err
}
