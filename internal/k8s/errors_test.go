package k8s_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
)

func TestEachAnswerOfTheAPIServerIsPermanentAWaitOrTransient(t *testing.T) {
	jobs := schema.GroupResource{Resource: "jobs"}
	forbidden := func(why string) error { return apierrors.NewForbidden(jobs, "a", errors.New(why)) }
	for answer, reason := range map[error]api.Reason{
		forbidden("no right"):                              api.ReasonForbidden,
		forbidden("failed quota: must specify limits.cpu"): api.ReasonForbidden,
		apierrors.NewNotFound(jobs, "a"):                   api.ReasonNotFound,
		apierrors.NewInvalid(schema.GroupKind{}, "a", nil): api.ReasonInvalid,
		apierrors.NewBadRequest("bad"):                     api.ReasonInvalid,
		apierrors.NewRequestEntityTooLargeError("large"):   api.ReasonTooLarge,
		apierrors.NewResourceExpired("old"):                api.ReasonExpired,
	} {
		assert.Equal(t, &api.PermanentError{Reason: reason, Message: "act: " + answer.Error()}, k8s.Failed("act", answer))
	}
	for _, answer := range []error{forbidden("exceeded quota: q"), forbidden("status unknown for quota: q")} {
		assert.Equal(t, api.Waitf(api.CauseQuota, "act: %v", answer), k8s.Failed("act", answer))
	}
	for _, answer := range []error{apierrors.NewConflict(jobs, "a", errors.New("stale")), apierrors.NewTooManyRequests("busy", 1), errors.New("EOF")} {
		assert.ErrorIs(t, k8s.Failed("act", answer), answer)
	}
	assert.NoError(t, k8s.Failed("act", nil))
}
