package protocol

import (
	"fmt"
	"strconv"
	"strings"
)

// EnvAttempt holds an Attempt as JSON. It is absent for the zero Attempt.
const EnvAttempt = "STOWAGE_ATTEMPT"

const attemptPrefix = "attempt-"

// Attempt tells a step what has happened to its task since that was planned.
type Attempt struct {
	// Number counts the Pods that the task has lost.
	Number int `json:"number,omitempty"`
	// Files is the number of the attempt that staged the files which this one uses.
	Files int `json:"files,omitempty"`
	// Failed tells an upload that the executors did not all succeed.
	Failed bool `json:"failed,omitempty"`
}

// Dir returns the attempt's directory, relative to the task's. Files that are
// staged again lie in another directory, out of reach of an earlier attempt's mounts.
func (a Attempt) Dir() string {
	if a.Files == 0 {
		return "."
	}
	return fmt.Sprint(attemptPrefix, a.Files)
}

// AttemptOf returns the attempt whose directory has this name, if one has.
func AttemptOf(dir string) (Attempt, bool) {
	number, found := strings.CutPrefix(dir, attemptPrefix)
	files, err := strconv.Atoi(number)
	return Attempt{Number: files, Files: files}, found && err == nil
}
