package dashboard

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

var screenshots = flag.String("screenshots", "", "a `folder` in which to save pictures of the pages")

const wide, narrow = 1200, 360

// browser is a tab of Chromium. An error in a script, or a breach of the content security policy, fails the test.
type browser struct {
	t      *testing.T
	ctx    context.Context
	server string
}

func newBrowser(t *testing.T, server string) browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	require.NoError(t, err, "run scripts/setup.sh browser")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := chromedp.NewExecAllocator(harness.Context(t), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, drained := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(drained)
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.Errorf("the browser reports: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		stop()
		<-drained
	})
	b := browser{t: t, ctx: ctx, server: server}
	b.do(chromedp.EmulateViewport(wide, 800))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// navigate takes steps that lead to another page, and returns its status.
func (b browser) navigate(steps ...chromedp.Action[chromedp.Void]) int {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, steps...)
	require.NoError(b.t, err)
	return int(response.Status)
}

func (b browser) open(path string) int {
	b.t.Helper()
	return b.navigate(chromedp.Navigate(b.server + path))
}

func (b browser) signIn(token string) int {
	b.t.Helper()
	return b.navigate(chromedp.SetValue(chromedp.CSS("[name=token]"), token), chromedp.SendKeys(chromedp.CSS("[name=token]"), kb.Enter))
}

func (b browser) disableScripts() {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	require.NoError(b.t, err)
}

func click(selector string) chromedp.Action[chromedp.Void] {
	return chromedp.Click(chromedp.CSS(selector))
}

// pressSlash sends one event, as a keyboard does. With chromedp.KeyEvent, a page cannot keep the character from being typed.
func (b browser) pressSlash() {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"})
	require.NoError(b.t, err)
}

// evaluate runs a function of JavaScript on one string.
func evaluate[T any](b browser, function, argument string) T {
	b.t.Helper()
	encoded, err := json.Marshal(argument)
	require.NoError(b.t, err)
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf("(%s)(%s)", function, encoded), chromedp.EvalAwaitPromise))
	require.NoError(b.t, err)
	return result
}

// text returns what is shown of the elements that match.
func (b browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, `s => [...document.querySelectorAll(s)].filter(e => e.checkVisibility()).map(e => e.innerText).join("\n")`, selector)
}

func (b browser) has(selector string) bool {
	b.t.Helper()
	return evaluate[bool](b, `s => document.querySelector(s) !== null`, selector)
}

// await waits until the page, as it stands or updates itself, shows a text.
func (b browser) await(selector, want string) {
	b.t.Helper()
	harness.Eventually(b.t, func(c *assert.CollectT) { assert.Contains(c, b.text(selector), want) })
}

// tabTo presses Tab until an element has the focus.
func (b browser) tabTo(selector string) {
	b.t.Helper()
	for presses := 0; !b.has(selector + ":focus"); presses++ {
		require.Less(b.t, presses, 100, "the keyboard does not reach %s", selector)
		b.do(chromedp.KeyEvent(kb.Tab))
	}
}

// look checks that the page fits a wide and a narrow screen, and saves pictures of it if they are wanted.
func (b browser) look(name string) {
	b.t.Helper()
	for _, width := range []int64{narrow, wide} {
		b.do(chromedp.EmulateViewport(width, 800))
		assert.LessOrEqual(b.t, evaluate[int64](b, `() => document.documentElement.scrollWidth`, ""), width, "%s must not scroll sideways", name)
		if *screenshots == "" {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
			require.NoError(b.t, err)
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			require.NoError(b.t, err)
			require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o644))
		}
	}
}
