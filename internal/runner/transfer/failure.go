package transfer

import (
	"encoding/xml"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"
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

// s3Outcomes go by the code, as S3 can send an error under the status 200.
var s3Outcomes = map[string]outcome{
	"BadDigest": damage,
	// The library gives this code to an answer that ends before its result.
	"200 OK":        outage,
	"InternalError": outage, "RequestTimeout": outage, "OperationAborted": outage,
	"SlowDown": pushback, "SlowDownRead": pushback, "SlowDownWrite": pushback, "ServiceUnavailable": pushback,
	"Throttling": pushback, "ThrottlingException": pushback, "RequestLimitExceeded": pushback, "RequestThrottled": pushback,
}

// classify is the one place that decides whether a failure is worth another try.
func classify(err error) outcome {
	if err == nil || errors.Is(err, errOutOfBounds) {
		return final
	}
	if status, ok := errors.AsType[statusError](err); ok {
		return classifyStatus(status.status)
	}
	if response, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return max(s3Outcomes[response.Code], classifyStatus(response.StatusCode))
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
	case badXML || errors.Is(err, errCorrupt) || broken && connection.Op == "remote error":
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

// brief names a failure that may pass, in words that are the same at each try
// and hold nothing of the URL.
func brief(err error) string {
	if status, ok := errors.AsType[statusError](err); ok {
		return status.Error()
	}
	if response, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return "the server answered " + response.Code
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
	if errors.Is(err, errCorrupt) {
		return errCorrupt.Error()
	}
	return "the connection broke off"
}
