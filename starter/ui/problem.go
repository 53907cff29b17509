package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// ProblemError is a refusal, in words that its user may read.
type ProblemError struct {
	Status  int
	Message string
	Header  http.Header
}

func (p *ProblemError) Error() string { return p.Message }

func problemf(status int, format string, args ...any) *ProblemError {
	return &ProblemError{Status: status, Message: fmt.Sprintf(format, args...)}
}

var problemTitles = map[int]string{
	http.StatusBadRequest:          "That request is not valid",
	http.StatusUnauthorized:        "Sign in",
	http.StatusForbidden:           "Not allowed",
	http.StatusNotFound:            "Not found",
	http.StatusTooManyRequests:     "Too many requests",
	http.StatusInternalServerError: "Something went wrong",
	http.StatusServiceUnavailable:  "Not available right now",
	http.StatusGatewayTimeout:      "Still under way",
}

type problemPage struct {
	Status  int
	Message string
	// Password and Token are the ways to sign in that are on offer.
	Password, Token bool
	// Here is the page that was asked for, if asking again can do no harm.
	Here string
	// Back is the task that a failed request was about.
	Back string
}

// Passing reports whether the same request may succeed later.
func (p problemPage) Passing() bool {
	return p.Status == http.StatusTooManyRequests || p.Status >= http.StatusInternalServerError
}

func (d *dashboard) explain(v visit, err error) *ProblemError {
	if problem, ok := errors.AsType[*ProblemError](err); ok {
		return problem
	}
	return d.Explain(v.Request, err)
}

func (d *dashboard) refuse(v visit, err error) {
	problem := d.explain(v, err)
	offers := func(scheme string) bool {
		return slices.ContainsFunc(problem.Header.Values("WWW-Authenticate"), func(challenge string) bool { return strings.HasPrefix(challenge, scheme) })
	}
	content := problemPage{Status: problem.Status, Message: problem.Message, Password: offers("Basic"), Token: offers("Bearer")}
	if v.Method == http.MethodGet {
		content.Here = v.URL.RequestURI()
	} else if content.Token {
		content.Here = ownPage(v.PostFormValue("next"))
	}
	if id := v.taskID(); id.Validate() == nil && v.URL.Path != taskURL(id) {
		content.Back = taskURL(id)
	}
	maps.Copy(v.w.Header(), problem.Header)
	// Only the connection can fail, and then there is nobody to tell.
	_ = v.render(problem.Status, "problem", page{Title: cmp.Or(problemTitles[problem.Status], "That could not be done"), Content: content})
}

func noSuchPage(_ context.Context, v visit) error {
	return problemf(http.StatusNotFound, "there is no page for %.20s %.200s", v.Method, v.URL.Path)
}
