package peer

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

const idleTimeout = 30 * time.Second

// Source is the volume of one move, on the pool that it leaves.
type Source interface {
	// TargetKey returns the key of the one agent that may read it.
	TargetKey() ed25519.PublicKey
	Manifest(ctx context.Context) (zfs.Manifest, error)
	Send(ctx context.Context, request zfs.StreamRequest, use func(io.Reader) error) error
}

// Server serves the moves that are on offer. It listens only while there is one.
type Server struct {
	Identity Identity
	// Open is called for each request.
	Open   func(ctx context.Context, move v1alpha1.Ref) (Source, error)
	Logger *slog.Logger

	mu      sync.Mutex
	offers  map[types.UID]v1alpha1.Ref
	serving *http.Server
}

// Offer lets a move's target ask for its volume, once Listen has been called.
func (s *Server) Offer(move v1alpha1.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.offers == nil {
		s.offers = map[types.UID]v1alpha1.Ref{}
	}
	s.offers[move.UID] = move
}

// Withdraw is the undo of Offer.
func (s *Server) Withdraw(move v1alpha1.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.offers, move.UID); len(s.offers) == 0 {
		s.stop()
	}
}

// Listen makes the server listen at an address, and no other, if it has anything on offer.
func (s *Server) Listen(address string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.offers) == 0 || s.serving != nil && s.serving.Addr == address {
		return nil
	}
	s.stop()
	listener, err := tls.Listen("tcp", address, s.Identity.config())
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /moves/{uid}/manifest", s.guard(serveManifest))
	routes.Handle("GET /moves/{uid}/stream", s.guard(s.serveStream))
	server := &http.Server{
		Addr: address, Handler: routes, ReadHeaderTimeout: idleTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelDebug),
	}
	s.serving = server
	go func() { _ = server.Serve(listener) }() // It ends when it is closed.
	return nil
}

func (s *Server) stop() {
	if s.serving != nil {
		_ = s.serving.Close()
		s.serving = nil
	}
}

// guard lets only the target of a move on offer reach a handler, and tells nobody else why.
func (s *Server) guard(handle func(http.ResponseWriter, *http.Request, Source) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		move, offered := s.offers[types.UID(r.PathValue("uid"))]
		s.mu.Unlock()
		var source Source
		var err error
		if offered {
			source, err = s.Open(r.Context(), move)
		}
		if key := keyOf(r.TLS); !offered || err != nil || key == nil || !key.Equal(source.TargetKey()) {
			s.Logger.WarnContext(r.Context(), "refused a request for a move", "from", r.RemoteAddr, "move", move, "error", err)
			http.Error(w, "it does not offer that volume to this agent; see its log", http.StatusForbidden)
			return
		}
		if err := handle(w, r, source); errors.Is(err, zfs.ErrNotFound) {
			http.Error(w, err.Error(), http.StatusGone)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}

func serveManifest(w http.ResponseWriter, r *http.Request, source Source) error {
	manifest, err := source.Manifest(r.Context())
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(manifest)
}

func (s *Server) serveStream(w http.ResponseWriter, r *http.Request, source Source) error {
	var sent int64
	request := zfs.StreamRequest{Snapshot: r.FormValue("snapshot"), From: r.FormValue("from"), ResumeToken: r.FormValue("resume")}
	err := source.Send(r.Context(), request, func(stream io.Reader) (err error) {
		sent, err = io.Copy(w, stream)
		return err
	})
	if err != nil && sent > 0 {
		s.Logger.WarnContext(r.Context(), "the stream of a move has ended early", "error", err)
		panic(http.ErrAbortHandler) // The status has gone out, so only a broken connection can say it.
	}
	return err
}
