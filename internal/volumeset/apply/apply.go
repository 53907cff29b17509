// Package apply observes and changes the Kubernetes objects of VolumeSets.
// It decides nothing: package plan does.
//
// Reads go to the API server, since a cache may lag behind a deletion's
// premise. A write goes ahead only if the set is still at the version that was
// planned for, and a deletion only if its object is still as it was observed.
// So a step that runs twice, or late, does nothing, and that is no error: the
// next plan starts from what is true.
package apply

import (
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/stowage-dev/stowage/internal/k8s/records"
)

// Cluster acts on the VolumeSets of one Kubernetes cluster.
type Cluster struct {
	Kubernetes kubernetes.Interface
	Records    *records.Client
}

// overtaken reports whether a write failed because the world had moved on.
func overtaken(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
