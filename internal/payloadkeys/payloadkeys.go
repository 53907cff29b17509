// Package payloadkeys reads the keys that encrypt histories, and the records that outlast them.
//
// The keys are the files of one folder, as a mounted Secret has them. The file "current" names the
// key that encrypts. Files are read at each use, so a rotation needs no restart.
package payloadkeys

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

const (
	currentFile = "current"
	// KeyBytes is the least that a key's file must hold.
	KeyBytes = 32
)

// Ring is a folder of keys, as used for one purpose.
type Ring struct {
	Dir string
	// Purpose gives each use of a file a key of its own. What is stored depends on it, so it must never change.
	Purpose string
}

// Current returns the key that encrypts, and its name.
func (r Ring) Current() (string, cipher.AEAD, error) {
	content, err := os.ReadFile(filepath.Join(r.Dir, currentFile))
	if err != nil {
		return "", nil, fmt.Errorf("read the name of the current payload key: %w", err)
	}
	name := string(bytes.TrimSpace(content))
	key, err := r.Key(name)
	return name, key, err
}

// Key returns the key with a name. It makes its own nonces.
func (r Ring) Key(name string) (cipher.AEAD, error) {
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("%.100q is not the name of a payload key in %s", name, r.Dir)
	}
	secret, err := os.ReadFile(filepath.Join(r.Dir, name))
	if err != nil {
		return nil, fmt.Errorf("read the payload key %q: %w", name, err)
	}
	if secret = bytes.TrimSpace(secret); len(secret) < KeyBytes {
		return nil, fmt.Errorf("the payload key %q in %s must have at least %d random bytes; make one with `openssl rand -base64 32`", name, r.Dir, KeyBytes)
	}
	key, err := hkdf.Key(sha256.New, secret, nil, r.Purpose, KeyBytes)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
