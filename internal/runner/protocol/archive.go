package protocol

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/paths"
)

// This file gives the form in which the archive holds a large task's inputs: JSON, in gzip, under AES-GCM. The key is the SHA-256
// of the JSON, and the file is named after the key's own hash. So a repeated submission stores nothing new, and
// whoever can read the archive learns nothing of a task without its history or its Job.

// Archived says how a worker gets the inputs that its Manifest lacks.
type Archived struct {
	Key   []byte `json:"key"`
	Count int    `json:"count"`
	Bytes int64  `json:"bytes"`
	// Transfers reaches URL, and nothing else.
	URL       string    `json:"url"`
	Transfers Transfers `json:"transfers"`
}

// ArchivedName returns the path below the archive of the inputs with a key.
func ArchivedName(key []byte) string { return fmt.Sprintf("inputs/%x", sha256.Sum256(key)) }

func sealer(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// SealInputs returns what the archive is to hold, its key, and the size of the JSON.
func SealInputs(inputs []tes.Input) (sealed, key []byte, size int64, _ error) {
	encoded, err := json.Marshal(inputs)
	if err != nil {
		return nil, nil, 0, err
	}
	var packed bytes.Buffer
	zip, sum := gzip.NewWriter(&packed), sha256.Sum256(encoded)
	_, writeErr := zip.Write(encoded)
	aead, err := sealer(sum[:])
	if err := cmp.Or(err, writeErr, zip.Close()); err != nil {
		return nil, nil, 0, err
	}
	return aead.Seal(nil, nil, packed.Bytes(), nil), sum[:], int64(len(encoded)), nil
}

// OpenInputs reverses SealInputs.
func OpenInputs(file io.Reader, key []byte) (inputs []tes.Input, _ error) {
	sealed, readErr := io.ReadAll(io.LimitReader(file, 2*tes.MaxLargeTaskBytes))
	aead, err := sealer(key)
	if err := cmp.Or(readErr, err); err != nil {
		return nil, err
	}
	packed, err := aead.Open(sealed[:0], nil, sealed, nil)
	if err != nil {
		return nil, ErrDamagedInputs
	}
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	// One at a time, so that the JSON is never in memory whole.
	decoder := json.NewDecoder(io.LimitReader(zip, tes.MaxLargeTaskBytes))
	_, err = decoder.Token()
	for err == nil && decoder.More() && len(inputs) < tes.MaxInputs {
		inputs = append(inputs, tes.Input{})
		err = decoder.Decode(&inputs[len(inputs)-1])
	}
	if err == nil {
		_, err = decoder.Token()
	}
	return inputs, err
}

// ErrDamagedInputs says that a file in the archive is not what was stored under its name.
var ErrDamagedInputs = errors.New("the file has been damaged")

// ArchivePlace is where the archive is.
type ArchivePlace struct {
	URL string `json:"url"`
	// Endpoint is the URL of a bucket's server.
	Endpoint string `json:"endpoint,omitempty"`
}

// ReachesArchive reports whether a location is a part of the archive, or a directory that holds it.
func (t Transfers) ReachesArchive(target tes.Location, access Access) bool {
	if t.Archive == nil {
		return false
	}
	root, err := tes.ParseLocation(t.Archive.URL)
	if err != nil || root.Scheme != target.Scheme || root.Host != target.Host || !paths.Overlap(path.Clean("/"+root.Path), path.Clean("/"+target.Path)) {
		return false
	}
	// One server may have several names, so only a cloud's own bucket is known to be another than a private server's.
	i := t.Select(target, access)
	return root.Scheme == tes.SchemeFile || i >= 0 && t.Endpoints[i].OfACloud() == Endpoint{URL: cmp.Or(t.Archive.Endpoint, AmazonS3)}.OfACloud()
}
