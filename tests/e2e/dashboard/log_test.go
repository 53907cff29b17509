package dashboard

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// counted returns the first and the last of the numbers in a text, and checks that none between is missing or repeated.
func counted(t require.TestingT, text string) (first, last int) {
	lines := strings.Fields(text[:strings.LastIndexByte(text, '\n')+1])
	require.NotEmpty(t, lines)
	first, _ = strconv.Atoi(lines[0])
	for i, line := range lines {
		require.Equal(t, strconv.Itoa(first+i), line)
	}
	return first, first + len(lines) - 1
}

func TestByKeyboardAloneATaskIsFoundFollowedSearchedAndCanceled(t *testing.T) {
	t.Parallel()
	// The lab's archive is a bucket, which gets a log as it grows.
	shared := harness.Shared(t)
	s, name := site{shared, newBrowser(t, shared.Lab.StowageURL)}, harness.Name("count")
	task := s.Script("seq 100000; for i in $(seq 100001 103000); do echo $i; sleep 0.2; done")
	task.Name = name
	id := s.Submit(t, task)
	enter := chromedp.KeyEvent(kb.Enter)

	s.open("/ui/")
	s.pressSlash()
	s.navigate(chromedp.KeyEvent(name), enter)
	s.await(".name", name)
	s.tabTo(".name a")
	task.Name, task.Resources.CPUCores = name+" too large", 10000
	waiting := s.Submit(t, task)
	s.await(".name", task.Name)
	s.await("#task-"+string(id), "Running")
	require.Equal(t, http.StatusOK, s.navigate(enter), "the focus stays on its task as the list changes")
	assert.Contains(t, s.text(".crumbs"), id)

	s.await("#lines", "\n100001\n")
	_, last := counted(t, s.text("#lines"))
	s.await("#lines", strconv.Itoa(last+2)+"\n")
	first, _ := counted(t, s.text("#lines"))
	assert.Greater(t, first, 80000, "only the end is loaded")
	assert.True(t, s.has("#follow:checked"))
	s.look("running")

	s.tabTo("#earlier")
	s.do(enter)
	s.await("#lines", "\n"+strconv.Itoa(first-1)+"\n")
	assert.False(t, s.has("#follow:checked"))
	s.await("#later", "Show later output")
	_, last = counted(t, s.text("#lines"))
	s.tabTo("#follow")
	s.do(chromedp.KeyEvent(" "))
	s.await("#lines", strconv.Itoa(last+1)+"\n")
	counted(t, s.text("#lines"))

	s.tabTo("#ask-cancel")
	s.do(enter)
	s.await("#cancel", "Cancel this task?")
	s.look("cancel")
	s.tabTo("#cancel .danger")
	s.navigate(enter)
	s.await("#verdict", "Canceled")
	s.awaitClosed(id)

	first, last = counted(t, evaluate[string](s.browser, `async id => (await fetch(document.getElementById(id).href)).text()`, "download"))
	assert.Equal(t, 1, first)
	assert.Greater(t, last, 100001)

	s.pressSlash()
	s.navigate(chromedp.KeyEvent("4242"), enter)
	assert.Contains(t, s.text("#searched"), "20 matches")
	s.look("search")
	s.tabTo(".matches li:nth-child(2) a")
	s.navigate(enter)
	assert.Equal(t, "14242", s.text("#found"))
	assert.True(t, evaluate[bool](s.browser, `id => { const e = document.getElementById(id), at = e.getBoundingClientRect(); return document.elementFromPoint(at.x + 2, at.y + 2) === e }`, "found"))

	s.Await(t, waiting, harness.Says("Insufficient cpu"))
	s.open(pageOf(waiting))
	s.await("#verdict", "Insufficient cpu")
	s.look("waiting")
	s.Cancel(t, waiting)
}
