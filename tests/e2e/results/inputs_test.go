package results

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestInputsArriveWholeAndAsTheyWere(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "GenericS3: ["+labS3+"]")
		addSecret(t, in, "s3", in.Lab.S3Key, in.Lab.S3Secret)
		run, wait := sideBySide(t)
		defer wait()

		run("a dangling link in a directory fails the task", func(t *testing.T) {
			dir := in.Dir(t)
			harness.WriteFiles(t, dir, map[string]string{"whole": "whole\n"})
			require.NoError(t, os.Symlink("nowhere", dir+"/dangling"))
			task := in.Script("true")
			task.Inputs = []tes.Input{{Path: "/in/dir", URL: dir, Type: tes.Directory}}

			status := in.Run(t, task, tes.SystemError).Status

			assert.Contains(t, status.Reason, "/dangling")
			assert.Empty(t, status.Executors)
		})

		run("they keep their times and names, and an executable stays one through S3", func(t *testing.T) {
			dir, b, then := in.Dir(t), newBucket(t, map[string]string{"plain": ""}), time.Unix(1e9, 0)
			harness.WriteFiles(t, dir, map[string]string{"ref/data": "", "ref/index": "", "a b": "decoded\n", "c d": "decoded\n", "c%20d": "literal\n"})
			require.NoError(t, os.Chtimes(dir+"/ref/data", then, then))
			require.NoError(t, os.Chtimes(dir+"/ref/index", then, then.Add(time.Second)))
			web := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				http.ServeContent(w, r, "", then.Add(2*time.Second), strings.NewReader("page\n"))
			}))
			plain, err := b.client.StatObject(harness.Context(t), b.name, "plain", minio.StatObjectOptions{})
			require.NoError(t, err)
			maker := in.Script(`printf '#!/bin/sh\necho tool\n' >/out/tool; chmod +x /out/tool; touch -d @1000000003 /out/tool`)
			maker.Outputs = []tes.Output{{Path: "/out/tool", URL: b.url("tool")}}
			in.Run(t, maker, tes.Complete)
			user := in.Script("cd /in; stat -c %Y ref/data ref/index /etc/data page tool plain; cat ab cd; test ! -x plain; ./tool")
			user.Inputs = []tes.Input{
				{Path: "/in/ref", URL: dir + "/ref", Type: tes.Directory}, {Path: "/etc/data", URL: dir + "/ref/data"}, {Path: "/in/page", URL: web + "/page"},
				{Path: "/in/tool", URL: b.url("tool")}, {Path: "/in/plain", URL: b.url("plain")},
				{Path: "/in/ab", URL: "file://" + dir + "/a%20b"}, {Path: "/in/cd", URL: "file://" + dir + "/c%20d"},
			}

			record := in.Run(t, user, tes.Complete)

			want := fmt.Sprintf("1000000000\n1000000001\n1000000000\n1000000002\n1000000003\n%d\ndecoded\nliteral\ntool\n", plain.LastModified.Unix())
			assert.Equal(t, []harness.Outcome{{Stdout: want}}, harness.Streams(record.Status))
		})
	})
}
