package dashboard

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
)

const (
	markup  = `"'></pre></title><img class=planted src=x onerror=alert(1)><script class=planted>alert(1)</script><a class=planted href=javascript:alert(1)>{{.}}/../?#%zz`
	hostile = markup + "\u202egnp.exe\x1b]0;title\a"
	spelled = markup + `\u202egnp.exe\x1b]0;title\a`
)

func TestUsersTextStaysTextOnEveryPageWithOrWithoutTheScript(t *testing.T) {
	s := newSite(t, "")
	task := s.Script(`seq 30000; printf '\033[31mred\033[0m %s\n' "$TEXT"; sleep 3; echo "later $TEXT"; exit 3`)
	task.Name, task.Description = hostile+strings.Repeat("W", 80), hostile
	task.Tags = map[string]string{"run": hostile, "step": hostile, hostile: "javascript:alert(1)"}
	task.Executors[0].Env = map[string]string{"TEXT": hostile}
	task.Executors[0].Command = append(task.Executors[0].Command, hostile)
	task.Inputs = []tes.Input{{Path: "/in/<b class=planted>", Content: new(hostile)}}
	inert := func(name, selector string) {
		t.Helper()
		s.await(selector, spelled)
		assert.False(t, s.has(`.planted, [href^="javascript"]`), name)
		assert.NotRegexp(t, "[\u202e\x1b\a]", evaluate[string](s.browser, `() => document.documentElement.outerHTML`, ""), name)
		s.look("hostile-" + name)
	}

	s.open("/ui/")
	assert.Contains(t, s.text("main"), "No tasks yet")
	s.look("empty")
	id := s.Submit(t, task)
	inert("list", ".name a")
	s.navigate(click(".name a"))
	s.await("#lines", "later "+spelled)
	s.await("#verdict", "Executor error")
	assert.Contains(t, s.text("#lines"), "\nred "+spelled)
	inert("task", "h1")
	s.awaitClosed(id)

	s.disableScripts()
	s.navigate(click(`.crumbs [href^="/ui/runs/"]`))
	inert("run", "h1")
	assert.Contains(t, s.text("#failures"), spelled)
	s.navigate(click("#timeline a"))
	s.navigate(click(".tags a"))
	assert.Contains(t, s.text(".name"), id)
	s.navigate(click(".name a"))
	s.navigate(chromedp.SendKeys(chromedp.CSS("[name=q]"), "<IMG class=planted"+kb.Enter))
	inert("search", ".matches")
	s.navigate(click(".matches a"))
	assert.Equal(t, "red "+spelled, s.text("#found"))
	s.navigate(click("#earlier"))
	assert.Regexp(t, `^(\d+\n)+$`, s.text("#lines"))

	require.Equal(t, http.StatusNotFound, s.open("/ui/runs/%3Cimg%20class=planted%3E"))
	assert.Contains(t, s.text("main"), "<img class=planted>")
	s.look("missing")
}
