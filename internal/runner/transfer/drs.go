package transfer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/cache"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// This file serves drs:// inputs, by version 1 of GA4GH's Data Repository Service. A DRS
// server holds no data. It says where an object's is, and what that must hash to.

const maxDRSReplyBytes = 16 << 20

type drsObject struct {
	Size      int64 `json:"size"`
	Checksums []struct {
		Type     string `json:"type"`
		Checksum string `json:"checksum"`
	} `json:"checksums"`
	Methods []drsMethod `json:"access_methods"`
	// Contents is not nil for a bundle.
	Contents []struct {
		Name string `json:"name"`
		ID   string `json:"id"`
	} `json:"contents"`
}

type drsMethod struct {
	Type tes.Scheme `json:"type"`
	URL  drsURL     `json:"access_url"`
	ID   string     `json:"access_id"`
}

type drsURL struct {
	URL     string   `json:"url"`
	Headers []string `json:"headers"`
}

type drsServer struct {
	client *Client
	// name is the host or the prefix in the task's URL.
	name string
	base link
	host *host
}

func (c *Client) drsServer(location tes.Location) drsServer {
	s := drsServer{client: c, name: location.Host, base: link{url: "https://" + location.Host}, host: c.hosts.named(location.Host)}
	if e, err := c.endpoint(location, protocol.Read); err == nil {
		if s.base.url = strings.TrimSuffix(e.URL, "/"); e.Identity == protocol.IdentitySecret {
			s.base.header = http.Header{"Authorization": {"Bearer " + e.Secret(protocol.DRSToken)}}
		}
	}
	return s
}

// askDRS reads a resource of an object. A server that is still preparing it answers 202.
func askDRS[T drsObject | drsURL](ctx context.Context, s drsServer, id, resource string) (reply T, _ error) {
	target := link{url: s.base.url + "/ga4gh/drs/v1/objects/" + url.PathEscape(id) + resource, header: s.base.header}
	err := s.host.retry(ctx, func(ctx context.Context) error {
		request, err := target.request(ctx, http.MethodGet)
		if err != nil {
			return err
		}
		response, err := s.client.web.client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		switch refusal := newStatusError(response); response.StatusCode {
		case http.StatusOK:
			return json.NewDecoder(io.LimitReader(response.Body, maxDRSReplyBytes)).Decode(&reply)
		case http.StatusAccepted:
			refusal.Code = codeNotReady
			return refusal
		default:
			return refusal
		}
	})
	if err != nil {
		err = fmt.Errorf("ask the DRS server %s: %w", s.base.url, err)
	}
	return reply, err
}

func (s drsServer) list(ctx context.Context, id string) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) { s.walk(ctx, id, ".", yield) }
}

// walk yields a bundle as a directory. It reports whether to go on.
func (s drsServer) walk(ctx context.Context, id, rel string, yield func(Item, error) bool) bool {
	object, err := askDRS[drsObject](ctx, s, id, "")
	switch {
	case err != nil:
		return yield(Item{}, err)
	case len(object.Contents) == 0 && (object.Contents == nil || len(object.Methods) > 0):
		return yield(s.item(id, rel, object), nil)
	case strings.Count(rel, "/") > maxDepth:
		return yield(Item{}, errTooDeep)
	case !yield(Item{Rel: rel, Dir: true}, nil):
		return false
	}
	seen := map[string]bool{".": true}
	for _, member := range object.Contents {
		if seen[member.Name] || !fs.ValidPath(member.Name) || strings.Contains(member.Name, "/") || member.ID == "" {
			return yield(Item{}, fmt.Errorf("the bundle's member %.100q needs an ID, and a name of its own that a file can have", member.Name))
		}
		if seen[member.Name] = true; !s.walk(ctx, member.ID, path.Join(rel, member.Name), yield) {
			return false
		}
	}
	return true
}

// item finds the object's data anew for each use, since a signed URL may have expired by then.
func (s drsServer) item(id, rel string, object drsObject) Item {
	var want Checksums
	for _, stated := range object.Checksums {
		want.add(stated.Type, stated.Checksum)
	}
	want = want[:min(1, len(want))]
	version := func(ofData string) string {
		if len(want) > 0 {
			return fmt.Sprintf("%s %x", want[0].Algorithm, want[0].Sum)
		}
		return ofData
	}
	// A server may describe to anyone what it lets few read, so the data is looked up too.
	look := func(ctx context.Context) (cache.File, error) {
		data, err := s.data(ctx, id, object)
		if err != nil || data.lookup == nil {
			return cache.File{}, err
		}
		file, err := data.lookup(ctx)
		file.Name = "drs://" + s.name + "/" + id
		file.URL, file.Version = s.base.url+" "+id, version(file.Version)
		return file, err
	}
	return Item{Rel: rel, lookup: look, Fetch: func(ctx context.Context, dst *os.File) (attributes Attributes, err error) {
		for range maxDamaged {
			if attributes, err = s.fetch(ctx, id, object, want, dst); !errors.Is(err, ErrCorrupt) && !hasStatus(err, http.StatusBadRequest, http.StatusForbidden) {
				break
			}
		}
		attributes.Version = version(attributes.Version)
		return attributes, err
	}}
}

func (s drsServer) fetch(ctx context.Context, id string, object drsObject, want Checksums, dst *os.File) (Attributes, error) {
	data, err := s.data(ctx, id, object)
	if err != nil {
		return Attributes{}, err
	}
	attributes, err := data.Fetch(ctx, dst)
	info, statErr := dst.Stat()
	switch err := cmp.Or(err, statErr); {
	case err != nil:
		return attributes, err
	// Some servers state a size of zero for one that they do not know.
	case object.Size > 0 && info.Size() != object.Size:
		return attributes, fmt.Errorf("%w: it has %d bytes, and the DRS server gave %d", ErrCorrupt, info.Size(), object.Size)
	}
	return attributes, want.verify(ctx, dst, info.Size())
}

// data returns the file behind the first of an object's access methods that the task can use. HTTPS comes first.
func (s drsServer) data(ctx context.Context, id string, object drsObject) (Item, error) {
	methods := slices.Clone(object.Methods)
	rank := func(m drsMethod) int { return slices.Index([]tes.Scheme{tes.SchemeHTTPS}, m.Type) }
	slices.SortStableFunc(methods, func(a, b drsMethod) int { return rank(b) - rank(a) })
	var failure error
	for _, method := range methods {
		data, err := s.open(ctx, id, method)
		if err == nil {
			return data, nil
		}
		failure = cmp.Or(failure, err)
	}
	return Item{}, cmp.Or(failure, errors.New("the DRS object has no access method"))
}

func (s drsServer) open(ctx context.Context, id string, method drsMethod) (_ Item, err error) {
	if method.ID != "" {
		if method.URL, err = askDRS[drsURL](ctx, s, id, "/access/"+url.PathEscape(method.ID)); err != nil {
			return Item{}, err
		}
	}
	switch location, _ := tes.ParseLocation(method.URL.URL); {
	case location.Scheme == tes.SchemeHTTP, location.Scheme == tes.SchemeHTTPS:
		target := link{url: method.URL.URL, header: http.Header{}}
		for _, line := range method.URL.Headers {
			name, value, _ := strings.Cut(line, ":")
			target.header.Add(name, strings.TrimSpace(value))
		}
		return s.client.web.item(s.client.hosts.named(location.Host), target), nil
	// The server may send a task only where that could have gone by itself.
	case s.client.settings.ReachesArchive(location, protocol.Read):
	case location.Scheme.HasBuckets(), location.Scheme == tes.SchemeFTP && (!s.client.settings.HTTP.Disabled || s.client.settings.Select(location, protocol.Read) >= 0):
		for item, err := range s.client.list(ctx, method.URL.URL, tes.File, protocol.Read) {
			if err != nil || item.Rel == "." && !item.Dir {
				return item, err
			}
			break
		}
	}
	return Item{}, fmt.Errorf("the DRS object's data is at %.200q, which is not a file that the task may read", Redact(method.URL.URL))
}
