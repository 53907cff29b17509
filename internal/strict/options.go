package strict

import (
	"reflect"

	"github.com/stowage-dev/stowage/api/fault"
)

// Option changes how a document is decoded.
type Option func(*decoder)

// At puts a prefix on the path of every fault.
func At(path fault.Path) Option {
	return func(d *decoder) { d.root = path }
}

// AnyCase matches a key to a struct field without regard to case and
// underscores. The keys of maps stay as written, and faults name a field as
// its tag does.
func AnyCase() Option {
	return func(d *decoder) { d.anyCase = true }
}

// ExactCase suspends AnyCase inside every T.
func ExactCase[T any]() Option {
	return func(d *decoder) { d.exact[reflect.TypeFor[T]()] = true }
}

// Prepare rewrites each Node that is about to be read as a T, to allow another
// spelling. The function must not change its argument. A nil Node is absence,
// and an error is a fault at that place.
func Prepare[T any](rewrite func(*Node) (*Node, error)) Option {
	return func(d *decoder) { d.prepare[reflect.TypeFor[T]()] = rewrite }
}

// Retired refuses keys of the struct T with advice, and never shows their values.
func Retired[T any](advice string, keys ...string) Option {
	return specialKeys[T](keys, func(*Node) string { return advice })
}

// Unused is Retired for keys that are harmless while they are Blank.
func Unused[T any](advice string, keys ...string) Option {
	return specialKeys[T](keys, func(n *Node) string {
		if n.Blank() {
			return ""
		}
		return advice
	})
}

// Ignored accepts keys of the struct T whatever they hold, and does not read them.
func Ignored[T any](keys ...string) Option {
	return specialKeys[T](keys, func(*Node) string { return "" })
}

// specialKey is a key of one struct type, in folded form.
type specialKey struct {
	owner reflect.Type
	name  string
}

// specialKeys lets objection judge the keys: it returns a fault's message, or "".
func specialKeys[T any](keys []string, objection func(*Node) string) Option {
	return func(d *decoder) {
		for _, key := range keys {
			d.special[specialKey{reflect.TypeFor[T](), Fold(key)}] = objection
		}
	}
}
