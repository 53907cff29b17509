package k8s_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/internal/k8s"
)

func TestAClaimWithNoClassGetsTheNewestDefault(t *testing.T) {
	class := func(name string, created int64, isDefault string) storagev1.StorageClass {
		return storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{
			Name: name, CreationTimestamp: metav1.Unix(created, 0), Annotations: map[string]string{k8s.AnnotationDefaultClass: isDefault},
		}}
	}
	classes := []storagev1.StorageClass{class("old", 1, "true"), class("new", 3, "true"), class("older", 0, "true"), class("plain", 4, "false")}

	assert.Equal(t, "new", k8s.FindClass(classes, "").Name)
	assert.Equal(t, "plain", k8s.FindClass(classes, "plain").Name)
	assert.Nil(t, k8s.FindClass(classes, "absent"))
	assert.Nil(t, k8s.FindClass(classes[3:], ""))
}
