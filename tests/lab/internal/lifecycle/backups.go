package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stowage-dev/stowage/tests/lab"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

const backupStore = `
apiVersion: v1
kind: Secret
metadata: {name: lab-s3}
stringData: {AWS_ACCESS_KEY_ID: %q, AWS_SECRET_ACCESS_KEY: %q}
---
apiVersion: stowage.dev/v1alpha1
kind: BackupStore
metadata: {name: lab}
spec: {endpoint: %q, region: %q, credentialsSecret: lab-s3}
`

// allowBackups lets backups use every bucket of the lab's S3, unless the checkout is of a release without them.
func (c Checkout) allowBackups(ctx context.Context) error {
	if _, err := os.Stat(filepath.Join(string(c), "deploy", "crds", "stowage.dev_backupstores.yaml")); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	env, err := lab.Attach()
	if err != nil {
		return err
	}
	manifest := fmt.Appendf(nil, backupStore, layout.S3Key, layout.S3Secret, env.PodS3URL, layout.S3Region)
	_, err = toolIn(ctx, layout.Namespace+"-keys", manifest, "kubectl", "apply", "--server-side", "--force-conflicts", "--validate=false", "--filename=-")
	return err
}
