package transfer_test

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/cache"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
)

var sizes = map[string]int{"small": cache.MinBytes, "large": 2*transfer.TestPartBytes + 1}

// TestConformance holds every store to the same rules.
func TestConformance(t *testing.T) {
	for name, start := range map[string]func(*testing.T) *store{"S3": startS3, "GCS": startGCS, "Azure": startAzure, "DRS": startDRS, "FTP": startFTP} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			rules := map[string]func(*testing.T){
				"files and directories arrive whole": s.testReads, "the cache serves only what the source would": s.testCache, "a download outlasts an outage": s.testPatience,
			}
			if s.front != nil {
				rules["damage is never taken for data"], rules["credentials go to no other host"] = s.testDamage, s.testRedirects
			}
			if s.endpoint.Scheme().HasBuckets() {
				maps.Copy(rules, map[string]func(*testing.T){
					"an upload keeps its attributes and enters the cache": s.testWrites, "an upload outlasts an outage and damage": s.testPatientWrites,
					"a creation replaces nothing": s.testCreate, "an object is found by its HTTP URLs": s.testURLs, "a tenant keeps to its folders": s.testLimits,
					"a replaced object is never spliced": s.testReplaced,
				})
			}
			for name, rule := range rules {
				t.Run(name, rule)
			}
		})
	}
}

func (s *store) testReads(t *testing.T) {
	want := map[string]string{"empty": "", ".hidden": "dot", "a b+%20#?é.txt": "odd", "deep/large": transfer.Noise(1, sizes["large"])}
	for name, content := range want {
		s.plant("reads/"+name, content)
		transfer.RequireHolds(t, s.client(t), s.url("reads/"+name), content)
	}
	s.plant("reads2", "beside it")

	found, err := transfer.Get(t, s.client(t), s.url("reads"), tes.File)

	require.NoError(t, err)
	maps.DeleteFunc(found, func(_, content string) bool { return content == "/" })
	assert.True(t, maps.Equal(want, found))
	_, err = transfer.Get(t, s.client(t), s.url("reads/absent"), tes.File)
	require.Error(t, err)
	assert.False(t, transfer.MayPass(err))
}

func (s *store) testCache(t *testing.T) {
	s.cache = &protocol.Cache{Dir: t.TempDir(), MaxBytes: 1 << 30}
	defer func() { s.cache = nil }()
	for name, size := range sizes {
		key := "cached/" + name
		for seed := range byte(2) {
			s.plant(key, transfer.Noise(seed, size))
			assert.False(t, s.hit(t, key, transfer.Noise(seed, size)), name)
			assert.True(t, s.hit(t, key, transfer.Noise(seed, size)), name)
		}
		listed, err := cache.New(*s.cache).Entries(t.Context(), func(name string) bool { return name == transfer.CacheName(protocol.Transfers{}, s.url(key)) })
		require.NoError(t, err)
		assert.Len(t, listed, 2, "both versions are found by the URL")
		stranger := s.endpoint
		stranger.Identity = protocol.IdentityAnonymous
		_, err = transfer.Get(t, s.clientOf(t, stranger), s.url(key), tes.File)
		require.Error(t, err, "a stranger")
		s.remove(key)
		_, err = transfer.Get(t, s.client(t), s.url(key), tes.File)
		require.Error(t, err, "once it is deleted")
	}
}

func (s *store) hit(t *testing.T, key, want string) bool {
	t.Helper()
	c := s.client(t)
	transfer.RequireHolds(t, c, s.url(key), want)
	return c.CacheUsage().Hits == 1
}

// outage fails the first requests in each way in which a server can.
func outage(requests *atomic.Int32) meddler {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch requests.Add(1) {
		case 1, 5:
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2, 6:
			panic(http.ErrAbortHandler)
		default:
			next.ServeHTTP(w, r)
		}
	}
}

// changeData has change rewrite each answer that is large enough to be an object's data.
func changeData(change func(data []byte) []byte) meddler {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		data := answer.Body.Bytes()
		if len(data) >= cache.MinBytes {
			data = change(data)
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(data)
	}
}

func (s *store) testPatience(t *testing.T) {
	for name, size := range sizes {
		s.plant("patient/"+name, transfer.Noise(2, size))
		if s.front == nil {
			struck := s.breakDownload()
			transfer.RequireHolds(t, s.client(t), s.url("patient/"+name), transfer.Noise(2, size))
			assert.True(t, struck())
			continue
		}
		var requests, cuts atomic.Int32
		for _, fault := range []meddler{outage(&requests), changeData(func(data []byte) []byte {
			if cuts.Add(1) == 1 {
				return data[:len(data)/2]
			}
			return data
		})} {
			s.during(fault, func() { transfer.RequireHolds(t, s.client(t), s.url("patient/"+name), transfer.Noise(2, size)) })
		}
		assert.Greater(t, requests.Load(), int32(2))
		assert.Positive(t, cuts.Load())
	}
}

func (s *store) testDamage(t *testing.T) {
	for name, size := range sizes {
		s.plant("damaged/"+name, transfer.Noise(3, size))
		s.during(changeData(func(data []byte) []byte {
			data[len(data)/2]++
			return data
		}), func() {
			_, err := transfer.Get(t, s.client(t), s.url("damaged/"+name), tes.File)
			assert.ErrorIs(t, err, transfer.ErrCorrupt, name)
		})
	}
}

func (s *store) testRedirects(t *testing.T) {
	s.plant("moved", "content")
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusNotFound)
	}))
	defer elsewhere.Close()
	s.during(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusTemporaryRedirect)
	}, func() {
		_, err := transfer.Get(t, s.client(t), s.url("moved"), tes.File)
		assert.Error(t, err)
	})
}

func (s *store) testWrites(t *testing.T) {
	s.cache = &protocol.Cache{Dir: t.TempDir(), MaxBytes: 1 << 30}
	defer func() { s.cache = nil }()
	written := time.Date(2020, time.February, 3, 4, 5, 6, 7, time.UTC)
	for name, size := range sizes {
		src := transfer.FileOf(t, transfer.Noise(4, size))
		require.NoError(t, src.Chmod(0o755))
		require.NoError(t, os.Chtimes(src.Name(), written, written))
		require.NoError(t, s.client(t).Put(t.Context(), s.url("written/"+name), src))

		assert.True(t, s.hit(t, "written/"+name, transfer.Noise(4, size)), name)
		for item, err := range s.client(t).List(t.Context(), s.url("written/"+name), tes.File) {
			require.NoError(t, err)
			got, err := item.Fetch(t.Context(), transfer.FileOf(t, ""))
			require.NoError(t, err)
			assert.True(t, got.Executable && got.ModTime.Equal(written), "%+v", got)
		}
	}
	for range 2 {
		require.NoError(t, s.client(t).PutDir(t.Context(), s.url("hollow/dir")))
	}
	for key, want := range map[string]string{"hollow/dir": ".", "hollow/dir/": ".", "hollow": "dir"} {
		found, err := transfer.Get(t, s.client(t), s.url(key), tes.Directory)
		require.NoError(t, err)
		assert.Equal(t, "/", found[want], key)
	}
}

func (s *store) testPatientWrites(t *testing.T) {
	for name, size := range sizes {
		var requests, bodies atomic.Int32
		s.during(outage(&requests), func() { s.plant("sent/"+name, transfer.Noise(5, size)) })
		transfer.RequireHolds(t, s.client(t), s.url("sent/"+name), transfer.Noise(5, size))

		var err error
		s.during(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			body, _ := io.ReadAll(r.Body)
			if len(body) >= cache.MinBytes && bodies.Add(1) == 1 {
				body[len(body)/2]++
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		}, func() {
			err = s.client(t).Put(t.Context(), s.url("sent/"+name), transfer.FileOf(t, transfer.Noise(6, size)))
		})
		require.NoError(t, err, name)
		assert.Greater(t, bodies.Load(), int32(1))
		transfer.RequireHolds(t, s.client(t), s.url("sent/"+name), transfer.Noise(6, size))
	}
}

func (s *store) testCreate(t *testing.T) {
	for name, size := range sizes {
		c, target := s.client(t), s.url("created/"+name)
		for range 2 {
			require.NoError(t, c.Create(t.Context(), target, transfer.FileOf(t, transfer.Noise(7, size))))
		}
		require.ErrorIs(t, c.Create(t.Context(), target, transfer.FileOf(t, transfer.Noise(8, size))), transfer.ErrOccupied)
		transfer.RequireHolds(t, c, target, transfer.Noise(7, size))
	}
	require.ErrorIs(t, s.client(t).Create(t.Context(), s.url("created"), transfer.FileOf(t, "")), transfer.ErrOccupied)

	// Another writer comes between the check and the write.
	var raced atomic.Bool
	s.during(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if (r.Method == http.MethodPut || r.Method == http.MethodPost) && raced.CompareAndSwap(false, true) {
			s.plant("raced", "first")
		}
		next.ServeHTTP(w, r)
	}, func() {
		assert.ErrorIs(t, s.client(t).Create(t.Context(), s.url("raced"), transfer.FileOf(t, "later")), transfer.ErrOccupied)
	})
	transfer.RequireHolds(t, s.client(t), s.url("raced"), "first")
}

func (s *store) testReplaced(t *testing.T) {
	s.plant("replaced", transfer.Noise(9, sizes["large"]))
	var replaced atomic.Bool
	s.during(changeData(func(data []byte) []byte {
		if replaced.CompareAndSwap(false, true) {
			s.plant("replaced", transfer.Noise(10, sizes["large"]))
			return data[:1]
		}
		return data
	}), func() { transfer.RequireHolds(t, s.client(t), s.url("replaced"), transfer.Noise(10, sizes["large"])) })
}

func (s *store) testURLs(t *testing.T) {
	s.plant("named/a b", "content")
	// With a bucket, no failure could send the client on to the cloud itself.
	named := s.endpoint
	named.Bucket = s.bucket
	for _, root := range append(s.cloudURLs, s.endpoint.URL+"/"+s.bucket) {
		require.Equal(t, s.endpoint.Scheme(), tes.Scheme(strings.Split(protocol.Transfers{Endpoints: []protocol.Endpoint{named}}.AsObject(root+"/named", protocol.Write), ":")[0]))
		c := s.clientOf(t, named)
		transfer.RequireHolds(t, c, root+"/named/a%20b", "content")
		assert.Equal(t, strings.HasPrefix(root, "https"), strings.Contains(strings.Join(c.Notes(), ""), "was read from "+named.Server()), root)
	}
}

func (s *store) testLimits(t *testing.T) {
	s.plant("ours/a", "ours")
	s.plant("ours2/a", "theirs")
	limited := s.endpoint
	limited.Bucket, limited.Prefixes, limited.ReadOnly = s.bucket, []string{"ours"}, true
	c := s.clientOf(t, limited)

	transfer.RequireHolds(t, c, s.url("ours/a"), "ours")
	_, err := transfer.Get(t, c, s.url("ours2/a"), tes.File)
	require.ErrorContains(t, err, "no entry of "+protocol.Sections[s.endpoint.Scheme()])
	require.ErrorContains(t, c.Put(t.Context(), s.url("ours/b"), transfer.FileOf(t, "")), "lets tasks write")
}
