package protocol

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Linux refuses a variable of 128 KiB.
const variableBytes = 96 << 10

// ErrNoOrder is wrapped by the error for an order that is not in the environment.
var ErrNoOrder = errors.New("is not set")

// Order is what travels in the environment.
type Order interface{ Manifest | Assignment | Lineup }

// Variable is an environment variable.
type Variable struct{ Name, Value string }

// Encode packs an order into the variables name_0, name_1 and so on. They are
// base64, so Kubernetes finds no $(NAME) to expand in them.
func Encode[T Order](name string, order T) ([]Variable, error) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	if err := cmp.Or(json.NewEncoder(zip).Encode(order), zip.Close()); err != nil {
		return nil, fmt.Errorf("encode %s: %w", name, err)
	}
	var variables []Variable
	for chunk := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, packed.Bytes()), variableBytes) {
		variables = append(variables, Variable{Name: chunkName(name, len(variables)), Value: string(chunk)})
	}
	return variables, nil
}

// Decode reverses Encode.
func Decode[T Order](name string, getenv func(string) string) (T, error) {
	var order T
	var text strings.Builder
	for i := 0; getenv(chunkName(name, i)) != ""; i++ {
		text.WriteString(getenv(chunkName(name, i)))
	}
	if text.Len() == 0 {
		return order, fmt.Errorf("%s %w", chunkName(name, 0), ErrNoOrder)
	}
	zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text.String())))
	if err == nil {
		err = json.NewDecoder(zip).Decode(&order)
	}
	if err != nil {
		return order, fmt.Errorf("decode %s: %w", name, err)
	}
	return order, nil
}

// Carries reports whether variable is one that Encode writes for name.
func Carries(name, variable string) bool { return strings.HasPrefix(variable, name+"_") }

func chunkName(name string, i int) string { return fmt.Sprintf("%s_%d", name, i) }
