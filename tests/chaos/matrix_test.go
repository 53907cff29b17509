package chaos

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/workflows"
)

// scenario uses Stowage as a user would, and gives back all that it asked for.
type scenario struct {
	name string
	play func(*trial)
	// slow scenarios wait long, or need the storage host.
	slow, onHost bool
	// alone is set if it would disturb the host's other trials.
	alone bool
}

// matrixCase is a trial yet to be run.
type matrixCase struct {
	scenario
	fault   fault
	targets []step
	// met and struck are what came of it.
	met, struck []step
}

func (c *matrixCase) String() string {
	switch {
	case c.fault == none:
		return c.name + ": clean"
	case c.fault == cancelAndLate:
		return fmt.Sprintf("%s: %s %s", c.name, c.fault, c.targets[0])
	case c.targets[0].request != "":
		return fmt.Sprintf("%s: %s each write", c.name, c.fault)
	}
	return fmt.Sprintf("%s: %s each activity", c.name, c.fault)
}

func testMatrix(t *testing.T, w *world) {
	s := newStage(t, w)
	scenarios := clusterScenarios()
	if w.host != nil {
		scenarios = append(scenarios, zfsScenarios()...)
	}
	if *withKueue {
		harness.StartKueue(t)
		w.AddQueue(t, "chaos", w.Namespace, "100")
		scenarios = append(scenarios, scenario{name: "a task in a queue", play: taskOn("queued", false)})
	}
	var clean []*matrixCase
	for _, scenario := range scenarios {
		clean = append(clean, &matrixCase{scenario: scenario})
	}
	s.playAll(t, clean)
	if w.host != nil {
		assertAllCodeIsReached(t, clean)
	}

	all := casesOf(clean)
	chosen := choose(all)
	s.playAll(t, chosen)
	assert.NoError(t, persevere(t.Context(), func(ctx context.Context) error {
		if _, err := w.Client.Sweep(ctx, false); err != nil {
			return err
		}
		return w.clean(ctx, everything)
	}), "after the late steps and a sweep")
	assert.DirExists(t, filepath.Join(w.archive, "records", string(w.finished)), "the sweeps archive a closed task")

	// How often a task is looked at, say, depends on timing. So a step may not come again.
	var strikes, missed tally
	for _, c := range chosen {
		for _, target := range c.targets {
			switch {
			case !slices.Contains(c.struck, target):
				missed.add(fmt.Sprintf("%s %s", c.fault, target))
			case target.request != "":
				strikes.add(string(c.fault) + " a write to the API server")
			default:
				strikes.add(string(c.fault) + " an activity")
			}
		}
	}
	t.Logf("seed %d: ran %d of %d cases\nfaults injected:%s\nsteps that did not come again:%s", *seed, len(chosen), len(all), &strikes, &missed)
	if *only == "" && *sample == 0 {
		assertEachActivityIsStruck(t, chosen)
	}
}

// playAll lets few cases at the storage host at once, since it is emulated.
func (s *stage) playAll(t *testing.T, cases []*matrixCase) {
	t.Helper()
	var lanes errgroup.Group
	for onHost, atOnce := range map[bool]int{true: 4, false: 10} {
		lanes.Go(func() error {
			var lane errgroup.Group
			lane.SetLimit(atOnce)
			var turns sync.RWMutex
			for _, c := range cases {
				if c.onHost == onHost {
					lane.Go(func() error {
						turn := turns.RLocker()
						if c.alone {
							turn = &turns
						}
						turn.Lock()
						defer turn.Unlock()
						t.Run(c.String(), func(t *testing.T) {
							r := s.newTrial(t, c.fault, c.targets)
							r.onHost = c.onHost
							defer r.update(func() { c.met, c.struck = slices.Clone(r.met), slices.Clone(r.struck) })
							r.play(c.play)
						})
						return nil
					})
				}
			}
			return lane.Wait()
		})
	}
	require.NoError(t, lanes.Wait())
}

// casesOf gives each step to the first scenario that met it. An error is
// survived, so one case can report it for many steps. A cancellation is not.
func casesOf(clean []*matrixCase) (cases []*matrixCase) {
	taken := map[step]bool{}
	for _, run := range clean {
		var activities, writes []step
		for _, met := range run.met {
			switch {
			case taken[met]:
				continue
			case met.request == "":
				activities = append(activities, met)
			default:
				writes = append(writes, met)
			}
			taken[met] = true
			cases = append(cases, &matrixCase{scenario: run.scenario, fault: cancelAndLate, targets: []step{met}})
		}
		for _, targets := range [][]step{activities, writes} {
			if len(targets) > 0 {
				cases = append(cases, &matrixCase{scenario: run.scenario, fault: failBefore, targets: targets},
					&matrixCase{scenario: run.scenario, fault: loseReply, targets: targets})
			}
		}
	}
	return cases
}

// choose samples each fault: of the quick cases both at an activity and at a write,
// and of the slow ones. It ranks by a hash, so a new step changes little of a seed's sample.
func choose(cases []*matrixCase) (chosen []*matrixCase) {
	rank := func(c *matrixCase) []byte {
		sum := sha256.Sum256(fmt.Append(nil, *seed, c))
		return sum[:]
	}
	type kind struct {
		fault       fault
		slow, write bool
	}
	taken, wanted := map[kind]int{}, regexp.MustCompile(*only)
	for _, c := range slices.SortedFunc(slices.Values(cases), func(a, b *matrixCase) int { return bytes.Compare(rank(a), rank(b)) }) {
		of := kind{fault: c.fault, slow: c.slow, write: !c.slow && c.targets[0].request != ""}
		if wanted.MatchString(c.String()) && (*sample == 0 || taken[of] < *sample) {
			taken[of]++
			chosen = append(chosen, c)
		}
	}
	return chosen
}

func assertEachActivityIsStruck(t *testing.T, cases []*matrixCase) {
	t.Helper()
	struck := map[string]bool{}
	for _, c := range cases {
		for _, target := range c.targets {
			if key := fmt.Sprint(c.fault, " ", target.activity); target.request == "" {
				struck[key] = struck[key] || slices.Contains(c.struck, target)
			}
		}
	}
	for key, was := range struck {
		assert.True(t, was, "no case managed to %s", key)
	}
}

// workflowNames is a workflows.Registry.
type workflowNames []string

func (names *workflowNames) RegisterWorkflowWithOptions(_ any, options workflow.RegisterOptions) {
	*names = append(*names, options.Name)
}

func assertAllCodeIsReached(t *testing.T, clean []*matrixCase) {
	t.Helper()
	reached := map[string]bool{
		"the activity CheckAdmission": !*withKueue,
		// One has no step to strike, and only stored plans of version 1 ask for the other.
		"the workflow " + api.WorkflowImage: true, "the activity CheckPermissions": true,
	}
	for _, c := range clean {
		for _, met := range c.met {
			reached["the workflow "+met.workflow], reached["the activity "+met.activity] = true, true
		}
	}
	var registered workflowNames
	workflows.Register(&registered)
	for kind, names := range map[string][]string{"the workflow ": registered, "the activity ": activityNames(t)} {
		require.NotEmpty(t, names)
		for _, name := range names {
			assert.True(t, reached[kind+name], "no scenario reaches %s; add one", kind+name)
		}
	}
}

// activityNames reads the source, and so finds a new package's activities too.
func activityNames(t *testing.T) (names []string) {
	t.Helper()
	files, err := filepath.Glob("../../activities/*/*.go")
	require.NoError(t, err)
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for _, declaration := range file.Decls {
			method, ok := declaration.(*ast.FuncDecl)
			if ok && method.Recv != nil && method.Name.IsExported() && slices.Contains([]string{"*Activities", "*Planner"}, types.ExprString(method.Recv.List[0].Type)) {
				names = append(names, method.Name.Name)
			}
		}
	}
	return names
}
