package results

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/stores"
)

func TestAFileGoesFromDRSThroughGoogleAndAzure(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		var behind atomic.Pointer[http.Handler]
		gcsURL, source := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*behind.Load()).ServeHTTP(w, r) })), t.TempDir()
		gcs, gcsSecret, _ := stores.GCS(t, gcsURL)
		behind.Store(&gcs)
		azure, azureSecret, _ := stores.Azure(t)
		drs, drsSecret := stores.DRS(source)
		harness.WriteFiles(t, source, map[string]string{"bundle/text": "ahoy\n"})
		in := install(t, layout, fmt.Sprintf(`
GCS: [{Endpoint: %q, Bucket: bucket, CredentialsSecret: gcs}]
AzureBlob: [{Account: account, Endpoint: "%s/account", Bucket: bucket, CredentialsSecret: azure}]
DRS: [{Host: drs.example.org, Endpoint: %q, CredentialsSecret: drs}]`, gcsURL, serve(t, azure), serve(t, drs)))
		for name, secret := range map[string]stores.Secret{"gcs": gcsSecret, "azure": azureSecret, "drs": drsSecret} {
			data := map[string]string{}
			for key, value := range secret {
				data[string(key)] = value
			}
			_, err := in.Kube.CoreV1().Secrets(in.Namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}, metav1.CreateOptions{})
			require.NoError(t, err)
		}

		for _, hop := range [][2]string{
			{"drs://drs.example.org/bundle", "https://storage.googleapis.com/bucket/first"},
			{"gs://bucket/first", "az://account/bucket/second"},
			{"https://account.blob.core.windows.net/bucket/second", "gs://bucket/third"},
		} {
			task := in.Script(`cat /in/text; cp /in/text /out/; ! env | grep -E "GOOGLE|AZURE|DRS"`)
			task.Inputs, task.Outputs = []tes.Input{{Path: "/in", URL: hop[0], Type: tes.Directory}}, []tes.Output{{Path: "/out", URL: hop[1], Type: tes.Directory}}
			record := in.Run(t, task, tes.Complete)
			assert.Equal(t, "ahoy\n", harness.Streams(record.Status)[0].Stdout)
			assert.Equal(t, []tes.OutputFileLog{{Path: "/out/text", URL: hop[1] + "/text", SizeBytes: "5"}}, record.Status.Outputs)
		}
	})
}
