package zfs

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"os"
	"os/exec"
	"strings"

	gozfs "github.com/mistifyio/go-zfs/v3"
)

// run covers what go-zfs lacks: standard input, property sources, exact
// numbers, pool GUIDs, and a create that fails when its target exists. It
// returns the output even when the command fails.
func run(ctx context.Context, stdin []byte, program string, args ...string) (string, error) {
	return await(ctx, func() (string, error) {
		var stdout, stderr strings.Builder
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Env = append(os.Environ(), "LC_ALL=C")
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(stdin), &stdout, &stderr
		if err := cmd.Run(); err != nil {
			return stdout.String(), &commandError{command: program + " " + args[0], stderr: stderr.String(), exit: err}
		}
		return stdout.String(), nil
	})
}

// change runs a zfs command for its effect.
func change(ctx context.Context, stdin []byte, args ...string) error {
	_, err := run(ctx, stdin, "zfs", args...)
	return err
}

// call makes one go-zfs call on the dataset at path.
func call(ctx context.Context, path string, do func(*gozfs.Dataset) error) error {
	dataset := &gozfs.Dataset{Name: path}
	if strings.Contains(path, "@") {
		dataset.Type = gozfs.DatasetSnapshot
	}
	_, err := await(ctx, func() (struct{}, error) { return struct{}{}, do(dataset) })
	return err
}

func set(ctx context.Context, path, property, value string) error {
	return call(ctx, path, func(d *gozfs.Dataset) error { return d.SetProperty(property, value) })
}

// await returns when ctx ends even if work does not. go-zfs takes no context,
// and no signal ends a command that is waiting for a failed disk.
func await[T any](ctx context.Context, work func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	done := make(chan result, 1)
	go func() {
		value, err := work()
		if failure, ok := errors.AsType[*gozfs.Error](err); ok {
			err = &commandError{command: failure.Debug, stderr: failure.Stderr, exit: failure.Err}
		}
		done <- result{value, err}
	}()
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case r := <-done:
		return r.value, r.err
	}
}

// rows yields each line of output that has the given number of columns.
func rows(output string, columns int) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range strings.Lines(output) {
			row := strings.SplitN(strings.TrimSuffix(line, "\n"), "\t", columns)
			if len(row) == columns && !yield(row) {
				return
			}
		}
	}
}
