package starter

// Temporal orders its index by closing time, so a task moves when it closes, and
// Temporal's own cursor can pass it twice. Pages are therefore cut by time of
// creation, which never changes. The open tasks still go ahead of the others,
// and the page token names each that did, so that it is skipped in its own place.

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"time"

	"github.com/stowage-dev/stowage/api"
)

const (
	// maxAhead bounds the tasks that go ahead, which keeps a token at about 2 kB.
	maxAhead = 256
	// maxCandidates bounds the cost of a page whose candidates seldom match.
	maxCandidates = 4 * maxCallSize
	digestBytes   = 6
)

// Page is part of a list. It may be short, or empty, without being the last.
type Page struct {
	Tasks []Summary `json:"tasks"`
	// NextPageToken is empty on the last page.
	NextPageToken string `json:"nextPageToken,omitempty"`

	request ListRequest
	from    position
	// candidates holds the tasks that the page has dealt with, whether they match or not, and then following.
	candidates []Summary
	// following is the first candidate of the next page, or nil. followingAhead says whether it goes ahead.
	following      *Summary
	followingAhead bool
}

// With returns a copy of a page of [Client.List] that also holds those of these
// tasks that match and are of its age. Others that it pushes out are on the next page.
func (p Page) With(tasks []Summary) Page {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(task Summary) bool {
		return !p.request.Matches(task) || p.following != nil && placeOf(task).compare(placeOf(*p.following)) > 0
	})
	if len(tasks) == 0 {
		return p
	}
	return p.add(tasks)
}

// add cuts the page anew, from its own candidates and more.
func (p Page) add(more []Summary) Page {
	ordered, ahead := p.order(slices.Concat(p.candidates, more))
	page := Page{Tasks: []Summary{}, request: p.request, from: p.from, candidates: ordered}
	next := position{ahead: slices.Clone(p.from.ahead), last: p.from.last}
	for i, task := range ordered {
		matches := p.request.Matches(task)
		if i == maxCandidates || matches && len(page.Tasks) == p.request.size() {
			page.candidates, page.following, page.followingAhead = slices.Clone(ordered[:i+1]), &task, i < ahead
			page.NextPageToken = next.token(p.request.query())
			break
		}
		if matches {
			page.Tasks = append(page.Tasks, task)
		} else {
			ordered[i] = Summary{ID: task.ID, Created: task.Created} // Only its place is of use, and tags can be large.
		}
		if i < ahead {
			next.ahead = append(next.ahead, digestOf([]byte(task.ID)))
		} else {
			next.last = placeOf(task)
		}
	}
	slices.SortStableFunc(page.Tasks, openFirst)
	return page
}

// order returns the tasks that no earlier page has dealt with, once each, and how many of them go ahead.
func (p Page) order(tasks []Summary) (ordered []Summary, ahead int) {
	slices.SortStableFunc(tasks, func(a, b Summary) int { return placeOf(a).compare(placeOf(b)) })
	var first, rest []Summary
	for _, task := range slices.CompactFunc(tasks, func(a, b Summary) bool { return a.ID == b.ID }) {
		switch {
		case p.from.passed(task):
		case p.from.last == place{} && len(p.from.ahead)+len(first) < maxAhead && !task.Closed && p.request.Matches(task):
			first = append(first, task)
		default:
			rest = append(rest, task)
		}
	}
	return append(first, rest...), len(first)
}

func openFirst(a, b Summary) int {
	switch {
	case a.Closed == b.Closed:
		return 0
	case b.Closed:
		return -1
	default:
		return 1
	}
}

// place is where a task stands among those that do not go ahead.
type place struct {
	// created is in microseconds, which is all that Temporal's SQL stores keep.
	created int64
	id      api.TaskID
}

func placeOf(task Summary) place { return place{task.Created.UnixMicro(), task.ID} }

func (p place) time() time.Time { return time.UnixMicro(p.created) }

// compare puts the newest first.
func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(other.created, p.created), cmp.Compare(p.id, other.id))
}

// position is how far a list has come.
type position struct {
	// ahead holds the digest of the ID of each task that went ahead.
	ahead []digest
	// last is zero for as long as only such tasks have been listed.
	last place
}

func (p position) passed(task Summary) bool {
	return p.last != place{} && placeOf(task).compare(p.last) <= 0 || slices.Contains(p.ahead, digestOf([]byte(task.ID)))
}

type digest [digestBytes]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:digestBytes])
}

// tokenHead opens a token. The digests and the last ID follow.
type tokenHead struct {
	Created int64
	Ahead   uint16
}

// token has a seal that catches a damaged or misplaced token. That needs no secret:
// a position only says where to resume, and the filter is applied afresh to every page.
func (p position) token(query string) string {
	// Values of a fixed size cannot fail to be encoded.
	body, _ := binary.Append(nil, binary.BigEndian, tokenHead{p.last.created, uint16(len(p.ahead))})
	body, _ = binary.Append(body, binary.BigEndian, p.ahead)
	body = append(body, p.last.id...)
	seal := digestOf(append([]byte(query), body...))
	return base64.RawURLEncoding.EncodeToString(append(seal[:], body...))
}

func parseToken(token, query string) (p position, valid bool) {
	data, _ := base64.RawURLEncoding.DecodeString(token)
	body := bytes.NewBuffer(data[min(len(data), digestBytes):])
	var head tokenHead
	if binary.Read(body, binary.BigEndian, &head) != nil || head.Ahead > maxAhead {
		return position{}, false
	}
	p.ahead = make([]digest, head.Ahead)
	err := binary.Read(body, binary.BigEndian, p.ahead)
	p.last = place{head.Created, api.TaskID(body.String())}
	return p, err == nil && p.token(query) == token
}
