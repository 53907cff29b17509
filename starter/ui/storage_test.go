package ui

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func TestAStalledVolumeComesFirstWithItsReason(t *testing.T) {
	row := func(name string, condition metav1.Condition) recordRow {
		return newRecordRow(&metav1.ObjectMeta{Name: name}, []metav1.Condition{condition}, nil, "nfs", 8<<20)
	}
	html, err := execute("records", troubledFirst([]recordRow{
		row("ready", metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonAvailable}),
		row("stuck", metav1.Condition{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue, Message: "no pool has room"}),
	}))
	require.NoError(t, err)
	assert.Regexp(t, `(?s)>stuck<.*state bad">Creating<.*no pool has room.*>ready<.*state good">Available<.*8.0 MiB`, string(html))
}
