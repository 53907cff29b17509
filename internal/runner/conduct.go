package runner

import (
	"context"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/cache"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// This file runs a whole task in one Pod. Its containers all start at once,
// and the worker conducts them through gates:
//
//	ready     the worker has installed the program and made the sources of the mounts
//	staged    the worker has fetched the inputs; only a probe of version 1 waits for this
//	turn-N    executor N may run, or learns why it will not
//	done-N    executor N has ended
//
// No command runs until every executor's container has made its done gate. By
// then kubelet has made every mount, so no command can redirect one with a link.
const (
	gateReady  = "ready"
	gateStaged = "staged"
)

func gateTurn(executor int) string { return fmt.Sprintf("turn-%d", executor) }
func gateDone(executor int) string { return fmt.Sprintf("done-%d", executor) }

func clean(report protocol.Report) bool {
	return report.Error == "" && !report.Interrupted && !report.Remount && report.NoCache == ""
}

// Conductor is the worker of a Pod that runs every step.
type Conductor struct {
	Worker
	// Shared is a directory that all of the Pod's containers mount.
	Shared   string
	Program  string
	Manifest protocol.Manifest
	Lineup   protocol.Lineup
}

// Conduct stages, gives each executor its turn, and returns the upload's report.
func (c Conductor) Conduct(ctx context.Context) protocol.Report {
	g := gates(c.Shared)
	names := []string{gateStaged}
	for i := range c.Manifest.Task.Executors {
		names = append(names, gateTurn(i))
	}
	var held []*gate
	for _, name := range append(names, gateReady) {
		one, err := g.hold(name)
		if err != nil {
			return failed(err)
		}
		// Whoever still waits must stop too, and the cause is not theirs to report.
		defer one.open(protocol.Report{Interrupted: true})
		held = append(held, one)
	}
	staged, turns, ready := held[0], held[1:len(held)-1], held[len(held)-1]

	if err := shareProgram(ctx, c.Shared, c.Program); err != nil {
		return conclude(ctx, protocol.Report{}, err)
	}
	s, err := newSalvager(c.dir(), c.Shared)
	if err != nil {
		return failed(err)
	}
	defer s.close()
	report := conclude(ctx, protocol.Report{}, makeSources(c.dir(), c.Lineup))
	if release, err := c.leaseCache(ctx); err != nil {
		report.NoCache = err.Error()
	} else if release != nil {
		defer release()
		c.mayLink = c.canBeLink
	}
	ready.open(protocol.Report{})
	if clean(report) {
		report = c.stage(ctx)
	}
	staged.open(report)
	if report = awaitProbes(ctx, g, c.Lineup.Probes, report); !clean(report) {
		return report
	}
	ended := make(chan struct{})
	awaitLogs := c.saveLogsLive(ctx, c.Manifest, ended)
	reports, finished := c.runExecutors(ctx, turns, s)
	close(ended)
	report = protocol.Report{Interrupted: true}
	if finished {
		report = c.upload(ctx, reports)
	}
	report.LogsSaved = awaitLogs()
	return report
}

// upload takes the reports of the executors that ran.
func (c Conductor) upload(ctx context.Context, reports []protocol.Report) protocol.Report {
	c.Attempt.Failed = ending(&c.Manifest.Task, reports) != tes.Complete
	if len(c.unconfirmed(c.Manifest)) > 0 || len(c.Manifest.Task.Outputs) > 0 && slices.ContainsFunc(reports, c.needsVerdict) {
		return protocol.Report{Deferred: true}
	}
	return c.Upload(ctx, c.Manifest)
}

// leaseCache makes the source of the executors' mount of the cache. It returns nil if they have none.
func (c Conductor) leaseCache(ctx context.Context) (release func(), _ error) {
	settings := c.Manifest.Transfers.Cache
	if settings == nil || settings.Links == "" {
		return nil, nil
	}
	release, err := cache.New(*settings).Lease(ctx)
	if cache.Absent(err) {
		return nil, nil
	}
	return release, err
}

// canBeLink leaves out what a container mounts by itself, and what the worker may have to upload.
func (c Conductor) canBeLink(name string) bool {
	return !slices.Contains(c.Lineup.Files, name) && !slices.Contains(c.Lineup.Dirs, name) && !slices.ContainsFunc(c.Manifest.Task.Outputs, func(out tes.Output) bool {
		return out.Wildcard() && paths.Within(out.Dir(), name) || paths.Within(path.Clean(out.Path), name)
	})
}

// needsVerdict reports whether the upload must wait for the workflow. Only that hears whether the runtime
// saw memory run out, and so knows whether outputs may replace files, or the task starts again with more.
func (c Conductor) needsVerdict(report protocol.Report) bool {
	if c.Manifest.Task.Resources.MaxRAMGb() > 0 {
		return report.OOMUnknown || report.ExitCode == protocol.ExitKilled
	}
	return report.OOMUnknown && !c.Attempt.Failed
}

// stage tells the workflow when it has succeeded. The executors' mounts were
// made before that, so if an input or the node's architecture is not as they assumed, it asks for a new Pod.
func (c Conductor) stage(ctx context.Context) protocol.Report {
	points := slices.Concat(c.Lineup.Dirs, c.Lineup.Files)
	before := whichAreDirs(c.dir(), points)
	report := c.Stage(ctx, "", c.Manifest)
	if !clean(report) || len(c.Lineup.Probes) > 0 {
		return report
	}
	report.Staged, report.Architecture = true, runtime.GOARCH
	report.Remount = !slices.Equal(before, whichAreDirs(c.dir(), points)) || report.Inputs.Overlaps(c.Lineup.Copied) ||
		slices.ContainsFunc(c.Lineup.Architectures, func(assumed string) bool { return assumed != runtime.GOARCH })
	if report.Remount {
		return report
	}
	if err := c.Log.Report(report); err != nil {
		return failed(err)
	}
	return report
}

// runExecutors returns the reports of the executors that were not skipped, if each of them finished.
func (c Conductor) runExecutors(ctx context.Context, turns []*gate, s *salvager) (reports []protocol.Report, finished bool) {
	var done []*os.File
	for i := range turns {
		file, err := gates(c.Shared).find(ctx, gateDone(i))
		if err != nil {
			return nil, false
		}
		done = append(done, file)
	}
	for i := range turns {
		skip := ending(&c.Manifest.Task, reports) != ""
		turns[i].open(protocol.Report{Skipped: skip})
		if skip {
			continue
		}
		report := s.await(ctx, done[i], c.Manifest, i)
		if !clean(report) {
			return nil, false
		}
		reports = append(reports, report)
	}
	return reports, true
}

// ending takes the reports of a task's first executors. It returns "" if the next
// one is to run, COMPLETE if all have succeeded, and otherwise EXECUTOR_ERROR.
func ending(task *tes.Task, reports []protocol.Report) tes.State {
	for i, report := range reports {
		if report.ExitCode != 0 && !task.Executors[i].IgnoreError || report.Uncopied != "" && i < len(task.Executors)-1 {
			return tes.ExecutorError
		}
	}
	if len(reports) < len(task.Executors) {
		return ""
	}
	return tes.Complete
}

// AwaitReady is the worker's postStart hook. Kubelet starts the Pod's other
// containers only when it has returned.
func AwaitReady(ctx context.Context, shared string) protocol.Report {
	return gates(shared).await(ctx, gateReady)
}

// ExecInTurn is Exec once the worker allows it.
func ExecInTurn(ctx context.Context, c Container, assignment protocol.Assignment, log *protocol.LogWriter) protocol.Report {
	g := gates(c.Task.shared())
	done, err := g.hold(gateDone(assignment.Executor))
	if err != nil {
		return failed(err)
	}
	report := g.await(ctx, gateTurn(assignment.Executor))
	if clean(report) && !report.Skipped {
		report = Exec(ctx, c, assignment, log)
	}
	done.open(protocol.Report{
		ExitCode: report.ExitCode, Error: report.Error, Interrupted: report.Interrupted,
		Uncopied: report.Uncopied, OOMUnknown: report.OOMUnknown,
	})
	return report
}
