// Package admission decides the requests of Stowage's validating webhook.
//
// Stowage deletes an object on the strength of its marks: the ownership labels
// and the storage plan. So whoever may write a mark may have storage deleted,
// and the webhook keeps that to Stowage and those whom the operator trusts. It
// sees only what its ValidatingWebhookConfiguration sends, and that is where
// one installation's objects are told from another's.
package admission

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A review holds an object twice, and the API server takes none over 3 MiB.
const maxReviewBytes = 8 << 20

// Judge returns nil to admit a request, and a *RefusalError to refuse it. Any
// other error leaves the request to the webhook's failurePolicy.
type Judge func(context.Context, *admissionv1.AdmissionRequest) error

// RefusalError says why a request is refused.
type RefusalError struct {
	// Code is an HTTP status.
	Code    int32
	Message string
}

func (e *RefusalError) Error() string { return e.Message }

// Handler answers AdmissionReviews with the decisions of judge.
func Handler(judge Judge, logger *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewBytes)).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "the body must be an AdmissionReview with a request", http.StatusBadRequest)
			return
		}
		request := review.Request
		log := logger.With("kind", request.Kind.Kind, "namespace", request.Namespace, "name", request.Name, "user", request.UserInfo.Username)

		err := judge(r.Context(), request)
		response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: err == nil}
		if refusal, ok := errors.AsType[*RefusalError](err); ok {
			log.InfoContext(r.Context(), "refused a request", "reason", refusal.Message)
			response.Result = &metav1.Status{Code: refusal.Code, Message: refusal.Message}
		} else if err != nil {
			log.ErrorContext(r.Context(), "cannot judge a request", "error", err)
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		// Only a client that has left can fail this.
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
	})
}

// decode returns a request's object before and after. One that is absent is zero.
func decode[T any](request *admissionv1.AdmissionRequest) (before, after T, err error) {
	if raw := request.OldObject.Raw; len(raw) > 0 {
		err = json.Unmarshal(raw, &before)
	}
	if raw := request.Object.Raw; len(raw) > 0 && err == nil {
		err = json.Unmarshal(raw, &after)
	}
	return before, after, err
}
