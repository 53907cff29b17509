package guest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// Request is the body of every request to the guest.
type Request struct {
	// Part is what /start and /stop act on.
	Part string
	// Argv and Env are what /run runs.
	Argv, Env []string
}

// Frame is one of the JSON values that make up an answer.
type Frame struct {
	Stdout, Stderr []byte
	// Done marks the last frame. Without one, the machine went away.
	Done  bool
	Error string
}

func (s *supervisor) handler() http.Handler {
	mux := http.NewServeMux()
	handle := func(path string, do func(context.Context, Request, *answer) error) {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			var request Request
			reply, last := &answer{w: w}, Frame{Done: true}
			err := json.NewDecoder(r.Body).Decode(&request)
			if err == nil {
				err = do(r.Context(), request, reply)
			}
			if err != nil {
				last.Error = err.Error()
			}
			_ = reply.send(last) // There is nobody left to tell.
		})
	}
	handle("/run", run)
	handle("/ready", func(ctx context.Context, _ Request, _ *answer) error {
		select {
		case <-s.booted:
			return s.bootErr
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	handle("/start", func(ctx context.Context, request Request, _ *answer) error { return s.parts.Restart(ctx, request.Part) })
	handle("/stop", func(_ context.Context, request Request, _ *answer) error { return s.parts.Stop(request.Part) })
	return mux
}

func run(ctx context.Context, request Request, reply *answer) error {
	if len(request.Argv) == 0 {
		return errors.New("no command was given")
	}
	cmd := exec.CommandContext(ctx, request.Argv[0], request.Argv[1:]...)
	cmd.Env = append(os.Environ(), request.Env...)
	cmd.Stdout = writerFunc(func(data []byte) error { return reply.send(Frame{Stdout: data}) })
	cmd.Stderr = writerFunc(func(data []byte) error { return reply.send(Frame{Stderr: data}) })
	// A caller that gives up takes the command's children with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}

// answer sends frames as they come.
type answer struct {
	mu sync.Mutex
	w  http.ResponseWriter
}

func (a *answer) send(frame Frame) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := json.NewEncoder(a.w).Encode(frame); err != nil {
		return err
	}
	return http.NewResponseController(a.w).Flush()
}

type writerFunc func([]byte) error

func (f writerFunc) Write(data []byte) (int, error) { return len(data), f(data) }
