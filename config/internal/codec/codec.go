// Package codec encrypts what Stowage stores in Temporal: every payload, and the text of every failure.
//
// Its keys are the files of one folder, as a mounted Secret has them. The file "current" names the
// key that encrypts, and each payload names the key that decrypts it. Files are read at each use,
// so a rotation needs no restart. A payload that is not encrypted is read as it is.
package codec

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"
)

// What follows is stored in histories, and must never change.
const (
	encoding    = "binary/encrypted"
	metadataKey = "encryption-key-id"
	purpose     = "stowage.dev/payloads"
)

const (
	currentFile = "current"
	keyBytes    = 32
)

// Keys is a folder of keys. It is a converter.PayloadCodec.
type Keys string

// Check reports why the folder cannot encrypt.
func (k Keys) Check() error {
	_, _, err := k.current()
	return err
}

// Encode encrypts payloads with the current key.
func (k Keys) Encode(payloads []*common.Payload) ([]*common.Payload, error) {
	name, key, err := k.current()
	if err != nil {
		return nil, err
	}
	sealed := make([]*common.Payload, len(payloads))
	for i, payload := range payloads {
		plain, err := proto.Marshal(payload)
		if err != nil {
			return nil, err
		}
		sealed[i] = &common.Payload{
			Metadata: map[string][]byte{converter.MetadataEncoding: []byte(encoding), metadataKey: []byte(name)},
			Data:     key.Seal(nil, nil, plain, nil),
		}
	}
	return sealed, nil
}

// Decode decrypts those of payloads that are encrypted.
func (k Keys) Decode(payloads []*common.Payload) ([]*common.Payload, error) {
	opened := make([]*common.Payload, len(payloads))
	for i, payload := range payloads {
		if opened[i] = payload; string(payload.GetMetadata()[converter.MetadataEncoding]) != encoding {
			continue
		}
		name := string(payload.GetMetadata()[metadataKey])
		key, err := k.read(name)
		if err != nil {
			return nil, err
		}
		plain, err := key.Open(nil, nil, payload.GetData(), nil)
		if err != nil {
			return nil, fmt.Errorf("the payload key %q in %s is not the one that encrypted this payload: %w", name, k, err)
		}
		opened[i] = new(common.Payload)
		if err := proto.Unmarshal(plain, opened[i]); err != nil {
			return nil, err
		}
	}
	return opened, nil
}

func (k Keys) current() (string, cipher.AEAD, error) {
	content, err := os.ReadFile(filepath.Join(string(k), currentFile))
	if err != nil {
		return "", nil, fmt.Errorf("read the name of the current payload key: %w", err)
	}
	name := string(bytes.TrimSpace(content))
	key, err := k.read(name)
	return name, key, err
}

func (k Keys) read(name string) (cipher.AEAD, error) {
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("%.100q is not the name of a payload key in %s", name, k)
	}
	secret, err := os.ReadFile(filepath.Join(string(k), name))
	if err != nil {
		return nil, fmt.Errorf("read the payload key %q: %w", name, err)
	}
	if secret = bytes.TrimSpace(secret); len(secret) < keyBytes {
		return nil, fmt.Errorf("the payload key %q in %s must have at least %d random bytes; make one with `openssl rand -base64 32`", name, k, keyBytes)
	}
	key, err := hkdf.Key(sha256.New, secret, nil, purpose, keyBytes)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
