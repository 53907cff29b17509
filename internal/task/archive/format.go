package archive

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/stowage-dev/stowage/internal/payloadkeys"
)

// formatVersion changes only when an older release would misread a record. A new field needs no new version.
const formatVersion = 1

// storedRecord is a record's file. It has either Record, or Key and Encrypted.
type storedRecord struct {
	Version int             `json:"version"`
	Record  json.RawMessage `json:"record,omitempty"`
	// Key is the name of a payload key.
	Key       string `json:"key,omitempty"`
	Encrypted []byte `json:"encrypted,omitempty"`
}

func (a Archive) ring() payloadkeys.Ring {
	return payloadkeys.Ring{Dir: a.PayloadKeysDir, Purpose: "stowage.dev/records"}
}

// encodeRecord encrypts a record wherever its history was encrypted, and for its own name only.
func (a Archive) encodeRecord(key Key, record []byte) ([]byte, error) {
	if a.PayloadKeysDir == "" {
		return json.Marshal(storedRecord{Version: formatVersion, Record: record})
	}
	name, cipher, err := a.ring().Current()
	if err != nil {
		return nil, err
	}
	return json.Marshal(storedRecord{Version: formatVersion, Key: name, Encrypted: cipher.Seal(nil, nil, record, []byte(key.String()))})
}

func (a Archive) decodeRecord(key Key, content []byte) ([]byte, error) {
	var stored storedRecord
	switch err := json.Unmarshal(content, &stored); {
	case err != nil:
		return nil, fmt.Errorf("it is damaged: %w", err)
	case stored.Version != formatVersion:
		return nil, fmt.Errorf("its format has the version %d, and this release reads only %d", stored.Version, formatVersion)
	case stored.Record != nil:
		return stored.Record, nil
	case stored.Encrypted == nil:
		return nil, errors.New("it is damaged: it holds no record")
	case a.PayloadKeysDir == "":
		return nil, errors.New("it is encrypted, and temporal.payloadKeysDir is not set")
	}
	cipher, err := a.ring().Key(stored.Key)
	if err != nil {
		return nil, err
	}
	record, err := cipher.Open(nil, nil, stored.Encrypted, []byte(key.String()))
	if err != nil {
		return nil, fmt.Errorf("it is damaged, or the payload key %q is not the one that encrypted it: %w", stored.Key, err)
	}
	return record, nil
}
