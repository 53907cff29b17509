package backup

import (
	"context"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/volume/keys"
)

// keysKept is how soon a transfer, which may take days, follows a change of its store's Secret.
const keysKept = time.Minute

// secretKeys is a [credentials.Provider]. Once it has keys, it keeps them while it cannot read others.
type secretKeys struct {
	credentials.Expiry
	read func() (credentials.Value, error)
	last credentials.Value
}

func (k *secretKeys) Retrieve() (credentials.Value, error) { return k.RetrieveWithCredContext(nil) }

func (k *secretKeys) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	if value, err := k.read(); err == nil {
		k.last = value
	} else if k.last.AccessKeyID == "" {
		return value, err
	}
	k.SetExpiration(time.Now().Add(keysKept), 0)
	return k.last, nil
}

func readKeys(ctx context.Context, secrets keys.Store, store *v1alpha1.BackupStore) (credentials.Value, error) {
	name := secrets.Namespace + "/" + store.Spec.CredentialsSecret
	secret, err := secrets.Secrets(secrets.Namespace).Get(ctx, store.Spec.CredentialsSecret, metav1.GetOptions{})
	if err != nil {
		return credentials.Value{}, api.Waitf(api.CauseOther, "read the Secret %s, which the BackupStore %s names: %v", name, store.Name, err)
	}
	// A Secret made from a file often ends in a newline, which no key does.
	get := func(key protocol.SecretKey) string { return strings.TrimSpace(string(secret.Data[string(key)])) }
	value := credentials.Value{
		AccessKeyID: get(protocol.AccessKeyID), SecretAccessKey: get(protocol.SecretAccessKey), SessionToken: get(protocol.SessionToken),
		SignerType: credentials.SignatureV4,
	}
	if value.AccessKeyID == "" || value.SecretAccessKey == "" {
		return credentials.Value{}, api.Permanentf("the Secret %s must hold %s and %s", name, protocol.AccessKeyID, protocol.SecretAccessKey)
	}
	return value, nil
}
