package plan

import (
	"errors"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/strict"
)

// Read reads a set's manifest, and checks the template, which admission does
// not. Its error is a fault.List. A set that was fetched can be read again.
func Read(data []byte) (v1alpha1.VolumeSet, error) {
	var set v1alpha1.VolumeSet
	decoding := strict.Decode(data, &set, strict.Ignored[v1alpha1.VolumeSet]("status"))
	_, err := StatefulSet(&set, 0)
	faults, _ := errors.AsType[fault.List](err)
	if want := v1alpha1.GroupVersion.String(); set.APIVersion != want {
		faults.Add("apiVersion", "must be %q", want)
	}
	if set.Kind != v1alpha1.SetKind {
		faults.Add("kind", "must be %q", v1alpha1.SetKind)
	}
	if set.Name == "" {
		faults.Add("metadata.name", "is required")
	}
	return set, strict.Combine(decoding, faults).Err()
}
