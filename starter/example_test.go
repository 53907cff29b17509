package starter_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

var (
	ctx   = context.Background()
	tasks *starter.Client
	id    api.TaskID
)

func Example() {
	tasks, err := starter.Dial(ctx, client.Options{HostPort: "localhost:7233"})
	if err != nil {
		log.Print(err)
		return
	}
	defer tasks.Close()

	id, err := tasks.Submit(ctx, tes.Task{
		Executors: []tes.Executor{{Image: "alpine:3.21", Command: []string{"echo", "hello"}}},
	}, starter.WithIdempotencyKey("greeting-1"))
	if err != nil {
		log.Print(err)
		return
	}
	record, err := tasks.Wait(ctx, id)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(record.Status.State, record.Status.Reason)
}

func ExamplePrepare() {
	submission, _ := starter.Prepare(tes.Task{
		Executors: []tes.Executor{{Image: "alpine:3.21", Command: []string{"true"}}},
		Resources: tes.Resources{BackendParameters: map[string]string{"VmSize": "large"}},
	})
	fmt.Println(submission.Warnings[0])
	// Output: warning: the backend parameter "VmSize" is not supported and was ignored
}

func ExamplePrepare_faults() {
	_, err := starter.Prepare(tes.Task{Executors: []tes.Executor{{Workdir: "data"}}})
	if faults, ok := errors.AsType[fault.List](err); ok {
		for _, f := range faults {
			fmt.Println(f.Path)
		}
	}
	// Output:
	// executors[0].image
	// executors[0].command
	// executors[0].workdir
}

func ExampleClient_Watch() {
	for status, err := range tasks.Watch(ctx, id) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(status.State, status.Waiting)
	}
}

func ExampleClient_Logs() {
	if err := tasks.Logs(ctx, id, os.Stdout, os.Stderr, starter.WithFollow()); err != nil {
		log.Fatal(err)
	}
}

func ExampleClient_All() {
	for task, err := range tasks.All(ctx, starter.Filter{Tags: map[string]string{"run": "42"}}) {
		if err == nil {
			err = tasks.Cancel(ctx, task.ID)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}
