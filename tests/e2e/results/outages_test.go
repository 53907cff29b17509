package results

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestTransfersWaitForAHostThatFails(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		proxy := newS3Proxy(t)
		in := install(t, layout, proxy.document())
		addSecret(t, in, "s3", in.Lab.S3Key, in.Lab.S3Secret)
		run, wait := sideBySide(t)
		defer wait()

		run("an upload outlasts an outage of S3, and says what it waits for", func(t *testing.T) {
			b := newBucket(t, nil)
			mend := proxy.inject(b, outage)
			task := in.Script("echo result >/out/result")
			task.Outputs = []tes.Output{{Path: "/out/result", URL: b.url("result")}}
			id := in.Submit(t, task)

			assert.Equal(t, tes.Running, in.Await(t, id, waitsOn(proxy.url, "503")).State)
			mend()

			status := in.Finish(t, id, tes.Complete).Status
			assert.Contains(t, harness.Log(status), strings.TrimPrefix(proxy.url, "http://"))
			assert.Empty(t, status.Waiting)
			assert.Equal(t, map[string]string{"result": "result\n"}, b.objects(t, ""))
		})

		run("an input outlasts a host that asks it to come back later", func(t *testing.T) {
			var mended atomic.Bool
			web := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if !mended.Load() {
					w.Header().Set("Retry-After", "2")
					w.WriteHeader(http.StatusServiceUnavailable)
					return
				}
				_, _ = io.WriteString(w, "at last\n")
			}))
			task := in.Script("cat /in/page")
			task.Inputs = []tes.Input{{Path: "/in/page", URL: web + "/page"}}
			id := in.Submit(t, task)

			in.Await(t, id, waitsOn(web, "503"))
			mended.Store(true)

			status := in.Finish(t, id, tes.Complete).Status
			assert.Contains(t, harness.Log(status), strings.TrimPrefix(web, "http://"))
			assert.Equal(t, []harness.Outcome{{Stdout: "at last\n"}}, harness.Streams(status))
		})

		run("inputs all arrive from a host that serves two at a time", func(t *testing.T) {
			slots := make(chan struct{}, 2)
			web := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				select {
				case slots <- struct{}{}:
					time.Sleep(1500 * time.Millisecond) // A download takes this long.
					<-slots
					_, _ = fmt.Fprintln(w, r.URL.Path)
				default:
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			}))
			task, want := in.Script("cat /in/*"), ""
			for i := range 16 {
				name := fmt.Sprintf("/%02d", i)
				task.Inputs, want = append(task.Inputs, tes.Input{Path: "/in" + name, URL: web + name}), want+name+"\n"
			}

			assert.Equal(t, []harness.Outcome{{Stdout: want}}, harness.Streams(in.Run(t, task, tes.Complete).Status))
		})

		run("a multipart completion that fails under status 200 is sent again", func(t *testing.T) {
			b := newBucket(t, nil)
			var completions atomic.Int32
			proxy.inject(b, func(w http.ResponseWriter, r *http.Request) bool {
				return r.Method == http.MethodPost && r.URL.Query().Has("uploadId") && completions.Add(1) == 1 &&
					s3Error(http.StatusOK, "InternalError")(w, r)
			})
			task := in.Script(writeLarge)
			task.Outputs = []tes.Output{{Path: "/out/large", URL: b.url("large")}}

			in.Run(t, task, tes.Complete)

			assert.EqualValues(t, 2, completions.Load())
			assert.Equal(t, largeBytes, b.size(t, "large"))
			assert.Empty(t, b.unfinished(t))
		})
	})
}

func TestAnOutageThatOutlastsTheRetryWindowKeepsTheResult(t *testing.T) {
	t.Parallel()
	proxy, b := newS3Proxy(t), newBucket(t, nil)
	in := install(t, storageconfig.LayoutPod, "Worker: {TransferRetryWindow: 2s}"+proxy.document())
	addSecret(t, in, "s3", in.Lab.S3Key, in.Lab.S3Secret)
	proxy.inject(b, outage)
	task := in.Script("echo result >/out/result")
	task.Outputs = []tes.Output{{Path: "/out/result", URL: b.url("result")}}

	assert.Contains(t, in.RunKept(t, task, tes.SystemError).Status.Reason, "503")
}
