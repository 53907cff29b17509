package stores

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// DRS returns a DRS server for a folder, written from the specification. An ID is a path, and a directory is
// a bundle. Anyone may read a description. The token buys an access URL, which differs each time and needs a header.
func DRS(dir string) (http.Handler, Secret) {
	token, pass, mux := rand.Text(), rand.Text(), http.NewServeMux()
	reply := func(w http.ResponseWriter, body map[string]any) { _ = json.NewEncoder(w).Encode(body) } // The client may be gone.
	mux.HandleFunc("GET /ga4gh/drs/v1/objects/{id}", func(w http.ResponseWriter, r *http.Request) {
		id := r.PathValue("id")
		if entries, err := os.ReadDir(filepath.Join(dir, id)); err == nil {
			contents := []map[string]string{}
			for _, entry := range entries {
				contents = append(contents, map[string]string{"name": entry.Name(), "id": path.Join(id, entry.Name())})
			}
			reply(w, map[string]any{"id": id, "contents": contents})
		} else if data, err := os.ReadFile(filepath.Join(dir, id)); err == nil {
			reply(w, map[string]any{
				"id": id, "size": len(data), "checksums": []map[string]string{{"type": "sha-256", "checksum": fmt.Sprintf("%x", sha256.Sum256(data))}},
				"access_methods": []map[string]any{
					{"type": "file", "access_url": map[string]string{"url": "file:///etc/hostname"}}, {"type": "https", "access_id": "web"},
				},
			})
		} else {
			http.NotFound(w, r)
		}
	})
	mux.HandleFunc("GET /ga4gh/drs/v1/objects/{id}/access/web", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		reply(w, map[string]any{"url": fmt.Sprintf("http://%s/data/%x?ticket=%s", r.Host, r.PathValue("id"), rand.Text()), "headers": []string{"X-Pass: " + pass}})
	})
	mux.HandleFunc("GET /data/{name}", func(w http.ResponseWriter, r *http.Request) {
		var id string
		if _, err := fmt.Sscanf(r.PathValue("name"), "%x", &id); err != nil || r.Header.Get("X-Pass") != pass || r.Header.Get("Authorization") != "" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		http.ServeFile(w, r, filepath.Join(dir, id))
	})
	return mux, Secret{protocol.DRSToken: token}
}
