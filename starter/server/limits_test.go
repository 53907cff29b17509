package server

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/standin"
)

const smallLimit = 1000

// stall sends all but the last byte of twice as many of the largest bodies as a user may have in flight.
func (f fixture) stall() (hangUp func()) {
	var connections []net.Conn
	for range bodiesInFlight {
		conn, err := net.Dial("tcp", strings.TrimPrefix(f.url, "http://"))
		require.NoError(f.t, err)
		_, err = fmt.Fprintf(conn, "POST /tasks HTTP/1.1\r\nHost: localhost\r\nAuthorization: %s\r\nContent-Length: %d\r\n\r\n%*s",
			f.header.Get("Authorization"), smallLimit, smallLimit-1, "")
		require.NoError(f.t, err)
		connections = append(connections, conn)
	}
	return func() {
		for _, conn := range connections {
			conn.Close()
		}
	}
}

// awaitStatus posts the largest body, which is no task, until the reply has a status.
func (f fixture) awaitStatus(want int) (reply response) {
	f.t.Helper()
	standin.Eventually(f.t, func(c *assert.CollectT) {
		reply = f.send(c, http.MethodPost, "/tasks", strings.Repeat(" ", smallLimit))
		assert.Equal(c, want, reply.status, reply.body)
	})
	return reply
}

func TestStalledBodiesHoldUpTheirOwnUserBeforeAnyOther(t *testing.T) {
	f := newFixture(t, Options{MaxBodyBytes: smallLimit})
	f.configure(storageconfig.Server{BasicAuth: users})
	alice, bob := f.as("alice", "a"), f.as("bob", "b")

	hangUp := alice.stall()
	assert.Equal(t, "1", alice.awaitStatus(http.StatusTooManyRequests).header.Get("Retry-After"))
	bob.create(hello)
	assert.Equal(t, http.StatusOK, alice.get("/service-info").status, "a request with no body needs no room")

	hangUp()
	alice.awaitStatus(http.StatusBadRequest)
}

func TestTheBodiesOfAllUsersShareOneBound(t *testing.T) {
	l := newLimits(Options{MaxBodyBytes: smallLimit, RequestsPerSecond: 100})
	send := func(user string, size int) (release func(), err error) {
		r := request{Request: httptest.NewRequest(http.MethodPost, "/tasks", strings.NewReader(strings.Repeat(" ", size)))}
		release, err = l.admit(r.Request, caller{name: user})
		require.NoError(t, err)
		_, err = readBody(r)
		return release, err
	}
	var release func()
	for i := range bodiesInFlight {
		var err error
		release, err = send(fmt.Sprint(i), smallLimit)
		require.NoError(t, err)
	}

	_, err := send("late", 1)
	assert.Equal(t, http.StatusServiceUnavailable, explain(err).Status)
	release()
	_, err = send("late", smallLimit)
	assert.NoError(t, err)
}

func TestEachUserHasARateOfTheirOwn(t *testing.T) {
	f := newFixture(t, Options{RequestsPerSecond: 0.001})
	f.configure(storageconfig.Server{BasicAuth: users})
	alice := f.as("alice", "a")
	assert.Equal(t, http.StatusOK, alice.get("/service-info").status)

	refusal := alice.get("/service-info")

	assert.Equal(t, http.StatusTooManyRequests, refusal.status)
	assert.Equal(t, "1", refusal.header.Get("Retry-After"))
	assert.Equal(t, http.StatusOK, f.as("bob", "b").get("/service-info").status)
}
