package payload

import (
	"time"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// ScheduledRun is one run of a VolumeSchedule. Its time names what it makes, so a second attempt makes nothing more.
type ScheduledRun struct {
	Schedule v1alpha1.Ref `json:"schedule"`
	Time     time.Time    `json:"time"`
}
