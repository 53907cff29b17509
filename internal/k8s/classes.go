package k8s

import storagev1 "k8s.io/api/storage/v1"

// AnnotationDefaultClass marks the StorageClass of a claim that names none.
const AnnotationDefaultClass = "storageclass.kubernetes.io/is-default-class"

// FindClass returns the named class, or nil. The empty name stands for the default class, of which the newest counts.
func FindClass(classes []storagev1.StorageClass, name string) (found *storagev1.StorageClass) {
	for _, class := range classes {
		if class.Name == name || name == "" && class.Annotations[AnnotationDefaultClass] == "true" && (found == nil || found.CreationTimestamp.Before(&class.CreationTimestamp)) {
			found = &class
		}
	}
	return found
}
