package workers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/serviceerror"
)

func TestAStartOutlastsTimeoutsButNotARefusal(t *testing.T) {
	refusal := errors.New("no such namespace")
	answers := []error{fmt.Errorf("schedule: %w", serviceerror.NewDeadlineExceeded("slow")), context.DeadlineExceeded, refusal, nil}
	p := &Process{Logger: slog.New(slog.DiscardHandler)}
	err := p.outlastSlowness(t.Context(), func(context.Context) (err error) {
		err, answers = answers[0], answers[1:]
		return err
	})
	assert.Equal(t, refusal, err)
}
