// Package codec encrypts what Stowage stores in Temporal: every payload, and the text of every failure.
//
// Each payload names the key that decrypts it. A payload that is not encrypted is read as it is.
package codec

import (
	"fmt"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	"github.com/stowage-dev/stowage/internal/payloadkeys"
)

// What follows is stored in histories, and must never change.
const (
	encoding    = "binary/encrypted"
	metadataKey = "encryption-key-id"
	purpose     = "stowage.dev/payloads"
)

// Keys is a folder of keys. It is a converter.PayloadCodec.
type Keys string

// Check reports why the folder cannot encrypt.
func (k Keys) Check() error {
	_, _, err := k.ring().Current()
	return err
}

// Encode encrypts payloads with the current key.
func (k Keys) Encode(payloads []*common.Payload) ([]*common.Payload, error) {
	name, key, err := k.ring().Current()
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
		key, err := k.ring().Key(name)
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

func (k Keys) ring() payloadkeys.Ring { return payloadkeys.Ring{Dir: string(k), Purpose: purpose} }
