package helm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/stowage-dev/stowage/api"
)

func TestTheSchedulerHeedsTheCapacityUnlessThatIsTurnedOff(t *testing.T) {
	for values, heeded := range map[string]bool{"": true, "storageCapacity: null": true, "storageCapacity: false": false} {
		driver := decode[storagev1.CSIDriver](t, render(t, twoOwners+values), "CSIDriver/"+api.Driver)
		assert.Equal(t, &heeded, driver.Spec.StorageCapacity, values)
	}
}
