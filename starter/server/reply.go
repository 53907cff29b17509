package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/starter"
)

// statusClientGone is what proxies log for a client that hung up. Nobody reads the reply.
const statusClientGone = 499

// problemError is a refusal, in the form that the client reads.
type problemError struct {
	Status  int        `json:"status"`
	Message string     `json:"message"`
	Faults  fault.List `json:"faults,omitempty"`

	header http.Header
}

func problemf(status int, format string, args ...any) *problemError {
	return &problemError{Status: status, Message: fmt.Sprintf(format, args...)}
}

// tryLater is a refusal that the same request may not meet again.
func tryLater(status int, format string, args ...any) *problemError {
	problem := problemf(status, format, args...)
	problem.header = http.Header{"Retry-After": {"1"}}
	return problem
}

func (p *problemError) Error() string { return p.Message }

// explain decides what the client is told about an error. The details of the
// server's own troubles go only to its log.
func explain(err error) *problemError {
	if problem, ok := errors.AsType[*problemError](err); ok {
		return problem
	}
	if faults, ok := errors.AsType[fault.List](err); ok {
		return &problemError{Status: http.StatusBadRequest, Message: faults.Error(), Faults: faults}
	}
	switch {
	case errors.Is(err, starter.ErrNotFound):
		return problemf(http.StatusNotFound, "%v", starter.ErrNotFound)
	case errors.Is(err, starter.ErrNotKept):
		return problemf(http.StatusGone, "%v", starter.ErrNotKept)
	case errors.Is(err, starter.ErrNotRerunnable):
		return problemf(http.StatusUnprocessableEntity, "%v", err)
	case errors.Is(err, starter.ErrKeyReused):
		faults := fault.List{{Path: idempotencyHeader, Message: "was already used for a different task"}}
		return &problemError{Status: http.StatusConflict, Message: faults.Error(), Faults: faults}
	case errors.Is(err, starter.ErrUnavailable), errors.Is(err, errIssuerDown), errors.Is(err, context.DeadlineExceeded):
		return tryLater(http.StatusServiceUnavailable, "a service that the server needs is down or slow; try again, or see the server's log")
	case errors.Is(err, context.Canceled):
		return problemf(statusClientGone, "the request was abandoned")
	default:
		return problemf(http.StatusInternalServerError, "the server failed; its log says why")
	}
}

// report logs a refusal, and explains it.
func (h *handler) report(r *http.Request, err error) *problemError {
	problem := explain(err)
	level := slog.LevelDebug
	if problem.Status >= http.StatusInternalServerError {
		level = slog.LevelError
	}
	h.options.Logger.Log(r.Context(), level, "request refused",
		"method", r.Method, "path", r.URL.Path, "status", problem.Status, "error", err)
	return problem
}

func (h *handler) refuse(w http.ResponseWriter, r *http.Request, err error) {
	problem := h.report(r, err)
	maps.Copy(w.Header(), problem.header)
	if r.ContentLength != 0 {
		// To keep the connection, net/http would wait for the rest of the body before it replied.
		w.Header().Set("Connection", "close")
	}
	reply(w, problem.Status, problem)
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	// Only the connection can fail, and then there is nobody to tell.
	_ = encoder.Encode(body)
}
