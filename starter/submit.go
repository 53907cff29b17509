package starter

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"
	"unicode/utf8"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
)

// MaxOwnerBytes bounds the argument of [WithOwner].
const MaxOwnerBytes = 1 << 10

// maxWarnings keeps a task with thousands of unknown parameters from filling its own log.
const maxWarnings = 10

// SubmitOption adjusts [Client.Submit].
type SubmitOption func(*submitOptions)

type submitOptions struct {
	key, owner string
	check      func(tes.Task) error
	// These are set for a rerun.
	resume   *api.Checkpoint
	upload   *api.PendingUpload
	archived *api.ArchivedInputs
	note     string
}

// WithIdempotencyKey makes a submission safe to repeat. For as long as Temporal
// has the task's history, the same owner and key return the same ID and start
// nothing, or [ErrKeyReused] if the task differs. An empty key has no effect.
func WithIdempotencyKey(key string) SubmitOption {
	return func(o *submitOptions) { o.key = key }
}

// WithOwner records who submitted the task.
func WithOwner(owner string) SubmitOption {
	return func(o *submitOptions) { o.owner = owner }
}

// WithCheck lets check refuse a task. It serves [Client.Rerun], whose caller has not seen the task.
func WithCheck(check func(tes.Task) error) SubmitOption {
	return func(o *submitOptions) { o.check = check }
}

func readOptions(options []SubmitOption) (o submitOptions) {
	for _, apply := range options {
		apply(&o)
	}
	return o
}

// Submit starts a task as [Prepare] leaves it. The task can be read as soon as
// Submit returns, and it runs whether or not the caller stays.
func (c *Client) Submit(ctx context.Context, task tes.Task, options ...SubmitOption) (api.TaskID, error) {
	o := readOptions(options)
	if len(o.owner) > MaxOwnerBytes || !utf8.ValidString(o.owner) {
		return "", fault.List{{Path: "owner", Message: fmt.Sprintf("must be UTF-8 text of at most %d bytes", MaxOwnerBytes)}}
	}
	submission, err := Prepare(task)
	if err == nil && o.check != nil {
		err = o.check(submission.Task)
	}
	if submission.Archived = o.archived; err == nil {
		err = c.archiveInputs(ctx, &submission)
	}
	if err != nil {
		return "", err
	}
	submission.Owner, submission.Resume, submission.Upload = o.owner, o.resume, o.upload
	if o.note != "" {
		submission.Warnings = append(submission.Warnings, o.note)
	}
	return c.start(ctx, newID(o.owner, o.key), submission)
}

func (c *Client) start(ctx context.Context, id api.TaskID, submission api.Submission) (api.TaskID, error) {
	_, err := c.temporal.ExecuteWorkflow(ctx, startOptions(id, submission), api.WorkflowTask, submission)
	if is[*serviceerror.WorkflowExecutionAlreadyStarted](err) {
		err = c.checkRepeat(ctx, id, submission)
	} else {
		err = classify(ctx, err)
	}
	if err != nil {
		return "", fmt.Errorf("submit the task: %w", err)
	}
	return id, nil
}

// Prepare validates a task and returns what [Client.Submit] would send: the
// task without its read-only fields, and with a warning in place of each
// unsupported backend parameter. It does not change the caller's task.
func Prepare(task tes.Task) (api.Submission, error) {
	task.ID, task.State, task.Logs, task.CreationTime = "", "", nil, time.Time{}
	if err := task.Validate(); err != nil {
		return api.Submission{}, err
	}
	unsupported := task.Resources.UnsupportedParameters()
	supported := maps.Clone(task.Resources.BackendParameters)
	for _, key := range unsupported {
		delete(supported, key)
	}
	if len(supported) == 0 {
		supported = nil
	}
	task.Resources.BackendParameters = supported
	return api.Submission{Task: task, Warnings: warnings(unsupported)}, nil
}

func warnings(unsupported []string) []string {
	var lines []string
	for i, key := range unsupported {
		if i == maxWarnings {
			return append(lines, fmt.Sprintf("warning: %d more unsupported backend parameters were ignored", len(unsupported)-i))
		}
		lines = append(lines, fmt.Sprintf("warning: the backend parameter %.64q is not supported and was ignored", key))
	}
	return lines
}

// newID returns a letter and 95 bits in base 32, which is a valid name for any
// Kubernetes object. Keys of stored tasks depend on this derivation, so it
// must never change.
func newID(owner, key string) api.TaskID {
	if key == "" {
		key = rand.Text()
	}
	// The length keeps one owner from reaching another's IDs by choice of key.
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(owner), owner, key))
	return api.TaskID("t" + idEncoding.EncodeToString(sum[:])[:19])
}

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz")

func startOptions(id api.TaskID, submission api.Submission) client.StartWorkflowOptions {
	return client.StartWorkflowOptions{
		ID:        string(id),
		TaskQueue: api.PoolControl.Queue(),
		// Owners take turns at each queue of steps, so one's backlog holds up no other. A key has at most 64 bytes.
		Priority: temporal.Priority{FairnessKey: fmt.Sprintf("%x", sha256.Sum256([]byte(submission.Owner)))},
		// An ID is used once, however its workflow ended.
		WorkflowIDReusePolicy:                    enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,

		TypedSearchAttributes: searchAttributes(submission),
		Memo:                  map[string]any{memoKey: newMemo(submission)},
		StaticSummary:         staticSummary(submission.Task),
		StaticDetails:         staticDetails(submission),
	}
}

// checkRepeat reports whether the existing task with this ID is the given one.
func (c *Client) checkRepeat(ctx context.Context, id api.TaskID, again api.Submission) error {
	existing, err := c.Describe(ctx, id)
	if errors.Is(err, ErrNotFound) {
		return taskError(id, ErrKeyReused)
	} else if err != nil {
		return err
	}
	first, err := c.history.submission(ctx, existing.run)
	if err != nil {
		return taskError(id, err)
	}
	if !bytes.Equal(canonical(first.Task), canonical(again.Task)) || !reflect.DeepEqual(first.Archived, again.Archived) {
		return taskError(id, ErrKeyReused)
	}
	return nil
}

// canonical returns the JSON of a valid task as it reads back from a history,
// so that nil and empty lists, for example, compare as equal.
func canonical(task tes.Task) []byte {
	var stored tes.Task
	_ = json.Unmarshal(encode(task), &stored)
	return encode(stored)
}

// encode returns the JSON of a value that cannot fail to have one.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}
