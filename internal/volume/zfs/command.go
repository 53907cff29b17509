package zfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	gozfs "github.com/mistifyio/go-zfs/v3"
)

// suspensionPoll is how often the pool of a slow command is looked at.
const suspensionPoll = time.Second

// run covers what go-zfs lacks: standard input, property sources, exact
// numbers, pool GUIDs, and a create that fails when its target exists. It
// returns the output even when the command fails. A dataset comes last in args.
func run(ctx context.Context, stdin []byte, program string, args ...string) (string, error) {
	// A command that is given up on must not go on when its pool returns.
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	return await(ctx, args[len(args)-1], func() (string, error) {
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
	_, err := await(ctx, path, func() (struct{}, error) { return struct{}{}, do(dataset) })
	return err
}

func set(ctx context.Context, path, property, value string) error {
	return call(ctx, path, func(d *gozfs.Dataset) error { return d.SetProperty(property, value) })
}

// setAll applies settings of the form PROPERTY=VALUE with one command, or with none if there are none.
func setAll(ctx context.Context, path string, settings []string) error {
	if len(settings) == 0 {
		return nil
	}
	return change(ctx, nil, slices.Concat([]string{"set"}, settings, []string{path})...)
}

// await returns when ctx ends or the pool of dataset is suspended, even if work
// does not. go-zfs takes no context, and no signal ends a command that is waiting
// for a failed disk. Its caller would keep the other pools' work from its turn.
func await[T any](ctx context.Context, dataset string, work func() (T, error)) (T, error) {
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
	pool, _, _ := strings.Cut(dataset, "/")
	for {
		select {
		case <-ctx.Done():
			return none, ctx.Err()
		case r := <-done:
			return r.value, r.err
		case <-time.After(suspensionPoll):
		}
		// Unlike any command, this file takes no lock that the pool could hold.
		if state, _ := os.ReadFile("/proc/spl/kstat/zfs/" + pool + "/state"); strings.TrimSpace(string(state)) == healthSuspended {
			return none, fmt.Errorf("%w: pool %s is %s", ErrSuspended, pool, healthSuspended)
		}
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
