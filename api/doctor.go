package api

// WorkflowExamine has the pools check what tasks need, and returns an Examination.
const WorkflowExamine = "Examine"

// Verdict is how a check came out.
type Verdict string

// The verdicts.
const (
	VerdictOK Verdict = "ok"
	// VerdictWarning is for a check that could not be made, or a fault that stops no task.
	VerdictWarning Verdict = "warning"
	VerdictFailed  Verdict = "failed"
)

// Finding is the result of one check of an installation.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	// Remedy says how to mend what is not VerdictOK.
	Remedy string `json:"remedy,omitempty"`
}

// Examination is the result of WorkflowExamine.
type Examination struct {
	Findings []Finding `json:"findings"`
	// StorageClasses lists those that tasks' claims ask for, with "" for the
	// default. The pools may have no right to look them up.
	StorageClasses []string `json:"storageClasses,omitempty"`
	// Owners names the StorageNodes, each of which should have an agent.
	Owners []string `json:"owners,omitempty"`
}
