// Package keys finds the Secrets that hold volumes' encryption keys. New ones go to
// one namespace. Earlier ones are found wherever keys were kept before, until they have been moved.
package keys

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
)

const prefix = "stowage-key-"

// Name names the Secret that holds a dataset's key. The ID in the name is the proof of ownership.
func Name(dataset types.UID) string { return prefix + string(dataset) }

// DatasetOf is the reverse of Name.
func DatasetOf(secret string) (types.UID, bool) {
	id, ours := strings.CutPrefix(secret, prefix)
	return types.UID(id), ours
}

// Store is where an installation keeps its keys.
type Store struct {
	typedcorev1.SecretsGetter
	// Namespace is for new keys.
	Namespace string
	// Former are the namespaces that were. They may be gone, and Stowage's rights there with them.
	Former []string
}

// Ref returns where a dataset's key belongs.
func (s Store) Ref(dataset types.UID) *corev1.SecretReference {
	return &corev1.SecretReference{Namespace: s.Namespace, Name: Name(dataset)}
}

// each visits the namespaces in which a key may be, in the direction in which keys
// move, so that it cannot miss one that is moving. It ends when visit returns true.
func (s Store) each(key corev1.SecretReference, visit func(typedcorev1.SecretInterface) (bool, error)) error {
	for _, namespace := range slices.Compact(slices.Concat(s.Former, []string{key.Namespace, s.Namespace})) {
		done, err := visit(s.Secrets(namespace))
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && namespace != s.Namespace {
			continue
		}
		if done || err != nil {
			return err
		}
	}
	return nil
}

// Get reads a key.
func (s Store) Get(ctx context.Context, key corev1.SecretReference) (found *corev1.Secret, _ error) {
	err := s.each(key, func(secrets typedcorev1.SecretInterface) (bool, error) {
		secret, err := secrets.Get(ctx, key.Name, metav1.GetOptions{})
		if err == nil {
			found = secret
		}
		return true, err
	})
	if found == nil && err == nil {
		err = apierrors.NewNotFound(corev1.Resource("secrets"), key.Namespace+"/"+key.Name)
	}
	return found, err
}

// Label labels every copy of a key.
func (s Store) Label(ctx context.Context, key corev1.SecretReference, label, value string) error {
	return s.each(key, func(secrets typedcorev1.SecretInterface) (bool, error) {
		secret, err := secrets.Get(ctx, key.Name, metav1.GetOptions{})
		if err == nil {
			metav1.SetMetaDataLabel(&secret.ObjectMeta, label, value)
			_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
		}
		return false, err
	})
}

// Delete deletes every copy of a key, which may be nil.
func (s Store) Delete(ctx context.Context, key *corev1.SecretReference) error {
	if key == nil {
		return nil
	}
	return s.each(*key, func(secrets typedcorev1.SecretInterface) (bool, error) {
		return false, secrets.Delete(ctx, key.Name, metav1.DeleteOptions{})
	})
}

// Move brings the keys of the former namespaces to the present one. It deletes a key only once it has read the same bytes there.
func (s Store) Move(ctx context.Context) error {
	var failures []error
	for _, namespace := range s.Former {
		if namespace == s.Namespace {
			continue
		}
		list, err := s.Secrets(namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeOpaque)})
		if err != nil {
			failures = append(failures, fmt.Errorf("look for keys in the former namespace %s: %w", namespace, err))
			continue
		}
		for _, key := range list.Items {
			// A pending key waits until it is confirmed, since a copy that stayed pending could be swept away.
			if _, ours := DatasetOf(key.Name); ours && !metav1.HasLabel(key.ObjectMeta, api.LabelPendingKey) {
				failures = append(failures, s.move(ctx, key))
			}
		}
	}
	return errors.Join(failures...)
}

func (s Store) move(ctx context.Context, key corev1.Secret) error {
	present := s.Secrets(s.Namespace)
	copied, err := present.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: key.Name, Labels: key.Labels, Annotations: key.Annotations}, Immutable: key.Immutable, Data: key.Data,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		copied, err = present.Get(ctx, key.Name, metav1.GetOptions{})
	}
	switch {
	case err != nil:
		return fmt.Errorf("copy the key %s to the namespace %s: %w", key.Name, s.Namespace, err)
	case !bytes.Equal(copied.Data[v1alpha1.KeyField], key.Data[v1alpha1.KeyField]):
		return fmt.Errorf("the Secrets named %s in %s and %s hold different keys, so both are kept", key.Name, key.Namespace, s.Namespace)
	}
	unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &key.UID, ResourceVersion: &key.ResourceVersion}}
	return records.IgnoreNotFound(s.Secrets(key.Namespace).Delete(ctx, key.Name, unchanged))
}
