package v1alpha1

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// The bounds of a threshold, in percent.
const (
	MinThreshold     = 50
	DefaultThreshold = 80
)

// AutoGrow says when a volume grows by itself, and how far.
type AutoGrow struct {
	// ThresholdPercent is how full the filesystem may be. The default is 80.
	// +kubebuilder:validation:Minimum=50
	// +kubebuilder:validation:Maximum=95
	ThresholdPercent int32 `json:"thresholdPercent,omitempty"`
	// Limit is the size past which it does not grow by itself.
	// +kubebuilder:validation:XValidation:rule="!quantity(string(self)).isLessThan(quantity('1Mi')) && !quantity(string(self)).isGreaterThan(quantity('1Pi'))",message="must be between 1Mi and 1Pi"
	Limit resource.Quantity `json:"limit"`
}

// Threshold returns the percentage that applies.
func (g *AutoGrow) Threshold() int64 { return int64(cmp.Or(g.ThresholdPercent, DefaultThreshold)) }
