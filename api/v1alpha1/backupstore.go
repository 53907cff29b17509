package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BackupStore lets backups use an S3 service. Stowage reaches no other address for them.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=stowage
// +kubebuilder:printcolumn:name=Endpoint,type=string,JSONPath=`.spec.endpoint`
// +kubebuilder:printcolumn:name=Bucket,type=string,JSONPath=`.spec.bucket`
// +kubebuilder:printcolumn:name=Prefix,type=string,JSONPath=`.spec.prefix`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type BackupStore struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec BackupStoreSpec `json:"spec"`
}

// BackupStoreSpec says how to reach a service, and who may use which part of it.
//
// +kubebuilder:validation:XValidation:rule="has(self.bucket) || !has(self.prefix)",message="a prefix needs a bucket"
type BackupStoreSpec struct {
	// Endpoint is the service's URL, with no path. The default is Amazon's.
	// +kubebuilder:validation:Pattern=`^https?://[^/@?#\s]+/?$`
	Endpoint string `json:"endpoint,omitempty"`
	// Region is the bucket's. If it is empty, the service is asked.
	Region string `json:"region,omitempty"`
	// CredentialsSecret names a Secret in the namespace of the encryption keys,
	// with the entries AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	CredentialsSecret string `json:"credentialsSecret"`
	// Bucket is the only one that may be used. By default, any may.
	// +kubebuilder:validation:MinLength=3
	// +kubebuilder:validation:MaxLength=63
	Bucket string `json:"bucket,omitempty"`
	// Prefix is the only folder of the bucket that may be used, with no slash at either end.
	// +kubebuilder:validation:Pattern=`^[^/]+(/[^/]+)*$`
	Prefix string `json:"prefix,omitempty"`
	// Namespaces are those whose volumes may use the store. By default, all may.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	Namespaces []string `json:"namespaces,omitempty"`
}

// BackupStoreList is a list of BackupStores.
//
// +kubebuilder:object:root=true
type BackupStoreList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BackupStore `json:"items"`
}
