// Package admission decides the requests of Stowage's validating webhook.
//
// Stowage deletes an object on the strength of its marks: the ownership labels
// and the storage plan. So whoever may write a mark may have storage deleted,
// and the webhook keeps that to Stowage and those whom the operator trusts. It
// sees only what its ValidatingWebhookConfiguration sends, and that is where
// one installation's objects are told from another's.
package admission

import (
	"encoding/json"
	"log/slog"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// A review holds an object twice, and the API server takes none over 3 MiB.
const maxReviewBytes = 8 << 20

// Handler answers AdmissionReviews with the decisions of judge. A decision with
// the code 500 becomes an HTTP error, which leaves the request to the webhook's
// failurePolicy. admission.Webhook would send it as a refusal, and would also
// refuse a review that it cannot read.
func Handler(judge admission.HandlerFunc, logger *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewBytes)).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "the body must be an AdmissionReview with a request", http.StatusBadRequest)
			return
		}
		request := admission.Request{AdmissionRequest: *review.Request}
		log := logger.With("kind", request.Kind.Kind, "namespace", request.Namespace, "name", request.Name, "user", request.UserInfo.Username)

		response := judge(r.Context(), request)
		response.UID = request.UID
		if result := response.Result; result.Code == http.StatusInternalServerError {
			log.ErrorContext(r.Context(), "cannot judge a request", "error", result.Message)
			http.Error(w, result.Message, http.StatusInternalServerError)
			return
		} else if !response.Allowed {
			log.InfoContext(r.Context(), "refused a request", "reason", result.Message)
		}
		w.Header().Set("Content-Type", "application/json")
		// Only a client that has left can fail this.
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: &response.AdmissionResponse})
	})
}

// decode returns a request's object before and after. One that is absent is zero.
func decode[T any](request admission.Request) (before, after T, err error) {
	if raw := request.OldObject.Raw; len(raw) > 0 {
		err = json.Unmarshal(raw, &before)
	}
	if raw := request.Object.Raw; len(raw) > 0 && err == nil {
		err = json.Unmarshal(raw, &after)
	}
	return before, after, err
}
