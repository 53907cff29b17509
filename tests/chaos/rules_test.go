package chaos

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// These tests hold the checker to its rules, and need no lab.

func TestAHarmExplainsOnlyItsOwnReasonAndOnlyIfItFoundItsTarget(t *testing.T) {
	const (
		noJob   = "executor 0: the Job t1 was deleted while the task needed it"
		noClaim = "staging: the claim t1-workspace was deleted while the task needed it"
		stopped = "the task's workflow was terminated: chaos"
	)
	harms := new(world).harms()
	for _, c := range []struct {
		harm   string
		task   *task
		state  tes.State
		reason string
		want   bool
	}{
		{"delete a task's Job", &task{jobDeleted: true}, tes.SystemError, noJob, true},
		{"delete a task's Job", &task{}, tes.SystemError, noJob, false},
		{"delete a task's Job", &task{jobDeleted: true}, tes.SystemError, "the upload failed: EOF", false},
		{"delete a task's Job", &task{jobDeleted: true}, tes.SystemError, strings.ReplaceAll(noJob, "t1", "t2"), false},
		{"delete a task's claim", &task{claimDeleted: true}, tes.SystemError, noClaim, true},
		{"delete a task's claim", &task{claimDeleted: true}, tes.SystemError, noJob, false},
		{"delete a task's claim", &task{}, tes.SystemError, noClaim, false},
		{"terminate", &task{terminated: true}, tes.SystemError, stopped, true},
		{"terminate", &task{terminated: true, fails: true}, tes.ExecutorError, stopped, true},
		{"terminate", &task{terminated: true}, tes.ExecutorError, stopped, false},
		{"terminate", &task{}, tes.SystemError, stopped, false},
		{"cancel", &task{canceled: true}, tes.Canceled, "", true},
		{"cancel", &task{canceled: true}, tes.SystemError, "", false},
		{"cancel", &task{}, tes.Canceled, "", false},
		{"evict", &task{disruptions: 1}, tes.SystemError, "service.maxRetries allows no more retries", false},
	} {
		c.task.id = "t1"
		chosen := harms[slices.IndexFunc(harms, func(h harm) bool { return strings.HasPrefix(h.name, c.harm) })]
		assert.Equal(t, c.want, chosen.explains(c.task, api.Status{State: c.state, Reason: c.reason}), "%s, then %s: %s", c.harm, c.state, c.reason)
	}
	assert.False(t, harm{}.explains(&task{}, api.Status{State: tes.SystemError}))
	assert.False(t, (&task{refusal: http.StatusForbidden, succeeded: true}).endsAsPlanned(api.Status{State: tes.SystemError, Reason: noJob}))
}

func TestARequestThatWasCutOffMayHaveLanded(t *testing.T) {
	assert.True(t, mayHaveLanded(nil))
	assert.True(t, mayHaveLanded(errors.New("http2: client connection lost")))
	assert.False(t, mayHaveLanded(fmt.Errorf("dial: %w", syscall.ECONNREFUSED)))
	assert.False(t, mayHaveLanded(apierrors.NewNotFound(schema.GroupResource{}, "t1")))
}

func TestAnOutageExplainsOnlyItsOwnReasonsToTasksThatMetIt(t *testing.T) {
	const full = "staging failed: no space left on device"
	var log outageLog
	onHost, now := &task{profile: "zfs"}, time.Now()
	log.begin(outage{name: "kill"})()
	assert.Empty(t, log.explain(onHost, now, full))

	end := log.begin(outage{name: "fill", excuse: poolFull})
	assert.Equal(t, "fill", log.explain(onHost, now, full))
	end()
	assert.Equal(t, "fill", log.explain(onHost, now, full))
	assert.Empty(t, log.explain(onHost, now, "the upload failed: EOF"))
	assert.Empty(t, log.explain(&task{profile: "pair"}, now, full))
	assert.Empty(t, log.explain(onHost, now.Add(2*aftermath), full))
}

func TestATaskMayStartAfreshOnceForEachLostPod(t *testing.T) {
	for _, k := range []*task{
		{runs: []int{0, 1}}, {runs: []int{0, 0, 1}, disruptions: 1}, {runs: []int{0, 1, 0, 1}, disruptions: 1},
		{runs: []int{0, 1, 1}, disruptions: 1, profile: "checkpoints"},
	} {
		assert.False(t, k.ranTooOften(), "%v", k.runs)
	}
	for _, k := range []*task{
		{runs: []int{0, 1, 0, 1}}, {runs: []int{1}}, {runs: []int{0, 1, 1}, disruptions: 1}, {runs: []int{0, 0, 1, 0, 1}, disruptions: 1},
	} {
		assert.True(t, k.ranTooOften(), "%v", k.runs)
	}
}

func TestAnOutputIsJudgedByHowItsTaskEnded(t *testing.T) {
	for name, c := range map[string]struct {
		task   *task
		stored content
		want   string
	}{
		"a result replaces an older file":   {&task{state: tes.Complete, older: true, succeeded: true}, rightOutput, ""},
		"an older file passes for a result": {&task{state: tes.Complete, older: true, succeeded: true}, olderFile, "wrong output"},
		"a retry was dirty":                 {&task{state: tes.Complete, succeeded: true}, otherBytes, "wrong output"},
		"a failure replaces an older file":  {&task{state: tes.ExecutorError, fails: true, older: true}, rightOutput, "replaced"},
		"a cancellation removes one":        {&task{state: tes.Canceled, older: true}, nothing, "replaced"},
		"a cancellation follows the upload": {&task{state: tes.Canceled, older: true}, rightOutput, ""},
		"a held-back output is kept":        {&task{state: tes.ExecutorError, fails: true, older: true, kept: true}, olderFile, ""},
		"a held-back output is not kept":    {&task{state: tes.ExecutorError, fails: true, older: true}, olderFile, "lost work"},
		"a termination loses one":           {&task{state: tes.ExecutorError, fails: true, older: true, terminated: true}, olderFile, "lost work"},
		"a sweep keeps one":                 {&task{state: tes.ExecutorError, fails: true, older: true, terminated: true, swept: true}, olderFile, ""},
		"finished work is never stored":     {&task{state: tes.SystemError, succeeded: true, kept: true}, nothing, "lost work"},
		"a termination loses finished work": {&task{state: tes.SystemError, succeeded: true, terminated: true}, nothing, "lost work"},
		"a rerun stores finished work":      {&task{state: tes.SystemError, succeeded: true, older: true}, rightOutput, ""},
		"finished work is deleted by hand":  {&task{state: tes.SystemError, succeeded: true, jobDeleted: true}, nothing, ""},
	} {
		c.task.runs = []int{0, 1}
		assert.Equal(t, c.want, c.task.judgeOutput(c.stored), name)
	}
}

func TestNoStateMayFollowALaterOne(t *testing.T) {
	assert.False(t, goesBackwards([]tes.State{tes.Queued, tes.Running, tes.Running, tes.Canceling, tes.Canceled, tes.Canceled}))
	assert.True(t, goesBackwards([]tes.State{tes.Running, tes.Initializing, tes.Running, tes.Complete}))
	assert.True(t, goesBackwards([]tes.State{tes.Canceling, tes.Running}))
	assert.True(t, goesBackwards([]tes.State{tes.Complete, tes.SystemError}))
}
