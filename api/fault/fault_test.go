package fault_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/fault"
)

func TestAListShowsEachFaultOnceUnderItsPath(t *testing.T) {
	var faults fault.List
	require.NoError(t, faults.Err())

	image := fault.Path("").Field("executors").Index(2).Field("image")
	faults.Add(image, "is %s", "required")
	faults.Add("", "is too large")
	faults.Merge(fault.List{{Path: image, Message: "is required"}})
	require.EqualError(t, faults.Err(), "executors[2].image: is required\nis too large")
}

func TestAFullListSaysThatItIsCutShort(t *testing.T) {
	var faults fault.List
	for i := range 2 * fault.Limit {
		faults.Add(fault.Path("inputs").Index(i), "is wrong")
	}
	assert.Len(t, faults, fault.Limit)
	assert.ErrorContains(t, faults, "only the first 100 faults")
}

func TestAWrappedListCanBeFoundAgain(t *testing.T) {
	faults := fault.List{{Path: "name", Message: "is too long"}}
	var found fault.List
	require.ErrorAs(t, fmt.Errorf("submit: %w", faults), &found)
	assert.Equal(t, faults, found)
}
