package api

// SweepRequest is the argument of WorkflowSweep.
type SweepRequest struct {
	// DryRun reports the orphans and removes nothing.
	DryRun bool `json:"dryRun,omitempty"`
}

// SweepReport is the result of WorkflowSweep.
type SweepReport struct {
	Orphans []Orphan `json:"orphans"`
	// Warnings say what could not be searched.
	Warnings []string `json:"warnings,omitempty"`
}

// Orphan is what remains of a task whose workflow no longer runs.
type Orphan struct {
	TaskID TaskID `json:"taskId"`
	// Objects lists what was found, each as "Kind/name".
	Objects []string     `json:"objects"`
	Outcome SweepOutcome `json:"outcome"`
	// Reason says why an orphan is kept, or what its release waits for.
	Reason string `json:"reason,omitempty"`
}

// SweepOutcome is what a sweep did about an Orphan.
type SweepOutcome string

// The outcomes of a sweep.
const (
	// SweepFound is an orphan that a dry run would have released.
	SweepFound SweepOutcome = "found"
	// SweepReleased is an orphan that is gone.
	SweepReleased SweepOutcome = "released"
	// SweepReleasing is an orphan whose release goes on after the sweep.
	SweepReleasing SweepOutcome = "releasing"
	// SweepRetained is an orphan whose Pods are gone, and whose policy keeps its storage.
	SweepRetained SweepOutcome = "retained"
	// SweepKept is an orphan that Stowage cannot prove it may delete.
	SweepKept SweepOutcome = "kept"
)
