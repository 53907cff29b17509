package transfer

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// outcome says what should follow a try.
type outcome int

const (
	// final is success, or a failure that waiting cannot mend.
	final outcome = iota
	// damage is data that arrived, but not as it should be.
	damage
	// outage is a failure that may pass.
	outage
	// pushback is an outage that too many connections may have caused.
	pushback
)

const codeNotReady = "that the object is not ready"

// codeOutcomes go by the code, as S3 can send an error under the status 200.
var codeOutcomes = map[string]outcome{
	"BadDigest": damage, "Md5Mismatch": damage,
	// The library gives this code to an answer that ends before its result.
	"200 OK":     outage,
	codeNotReady: outage, "InternalError": outage, "RequestTimeout": outage, "OperationAborted": outage,
	"SlowDown": pushback, "SlowDownRead": pushback, "SlowDownWrite": pushback, "ServiceUnavailable": pushback,
	"Throttling": pushback, "ThrottlingException": pushback, "RequestLimitExceeded": pushback, "RequestThrottled": pushback,
}

// classify is the one place that decides whether a failure is worth another try.
func classify(err error) outcome {
	if err == nil || errors.Is(err, errOutOfBounds) {
		return final
	}
	if status, ok := errors.AsType[StatusError](err); ok {
		return max(codeOutcomes[status.Code], classifyStatus(status.Status))
	}
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return classifyReply(reply.Code)
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return final
	}
	_, badAddress := errors.AsType[*net.AddrError](err)
	_, badXML := errors.AsType[*xml.SyntaxError](err)
	connection, broken := errors.AsType[*net.OpError](err)
	switch {
	case badAddress:
		return final
	// A remote error is a TLS alert, such as a refusal of our protocol version.
	case badXML || errors.Is(err, ErrCorrupt) || broken && connection.Op == "remote error":
		return damage
	case errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF):
		return pushback
	// net/http has no exported error for the last of these.
	case broken || errors.Is(err, io.ErrUnexpectedEOF) || strings.Contains(err.Error(), "server closed idle connection"):
		return outage
	}
	return final
}

// MayPass reports whether a failure is an outage, which a later try may not meet.
func MayPass(err error) bool { return classify(err) >= outage }

func classifyStatus(status int) outcome {
	switch {
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		return pushback
	case status == http.StatusNotImplemented || status == http.StatusHTTPVersionNotSupported:
		return final
	case status == http.StatusRequestTimeout || status >= http.StatusInternalServerError:
		return outage
	}
	return final
}

// classifyReply takes the code of an FTP server's reply.
func classifyReply(code int) outcome {
	const tooBusy = 421
	switch {
	case code == tooBusy:
		return pushback
	case code/100 == 4:
		return outage
	}
	return final
}

// brief names a failure that may pass, in words that are the same at each try
// and hold nothing of the URL.
func brief(err error) string {
	if status, ok := errors.AsType[StatusError](err); ok {
		return "the server answered " + cmp.Or(status.Code, fmt.Sprint(status.Status, " ", http.StatusText(status.Status)))
	}
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return fmt.Sprint("the server answered ", reply.Code)
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name cannot be looked up"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if connection, ok := errors.AsType[*net.OpError](err); ok && connection.Timeout() {
		return "the server is silent"
	}
	if errors.Is(err, ErrCorrupt) {
		return ErrCorrupt.Error()
	}
	return "the connection broke off"
}

// StatusError is a server's refusal.
type StatusError struct {
	Status int
	// Code and Message are the server's own words, if it has any.
	Code, Message string
	retryAfter    time.Duration
}

func newStatusError(response *http.Response) StatusError {
	failure := StatusError{Status: response.StatusCode}
	text := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		failure.retryAfter = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(text); err == nil {
		// The date is by the server's clock, which may differ from ours.
		now, err := http.ParseTime(response.Header.Get("Date"))
		if err != nil {
			now = time.Now()
		}
		failure.retryAfter = min(max(0, date.Sub(now)), 365*24*time.Hour)
	}
	return failure
}

func (s StatusError) Error() string {
	if s.Message != "" {
		return fmt.Sprintf("the server answered %d: %s", s.Status, s.Message)
	}
	return fmt.Sprintf("the server answered %d %s", s.Status, http.StatusText(s.Status))
}

func hasStatus(err error, statuses ...int) bool {
	refusal, ok := errors.AsType[StatusError](err)
	return ok && slices.Contains(statuses, refusal.Status)
}
