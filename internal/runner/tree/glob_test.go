package tree

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func globbed(t *testing.T, tree *Tree, pattern string) string {
	t.Helper()
	var names []string
	for name, err := range tree.Glob("/job/" + pattern) {
		require.NoError(t, err, pattern)
		names = append(names, strings.TrimPrefix(name, "/job/"))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func job(t *testing.T, entries ...string) (*Tree, string) {
	t.Helper()
	tree, dir := chroot(t)
	plant(t, dir+"/job", entries...)
	return tree, dir + "/job"
}

func TestGlobTakesBracesAndDoubleStarsInSpiteOfLoops(t *testing.T) {
	tree, _ := job(t, "a.zip", "a.html", "top.log", ".dot.log", ".git/x.log", "res/r.txt", "res/a/deep.log", "res/a/b/s.txt",
		"res/self -> .", "res/a/up -> /job", "res/knot -> knot", "res/far -> /far", "../far/f.txt", "../far/back -> /job/res")
	for pattern, want := range map[string]string{
		"*.{zip,html}":            "a.html a.zip",
		"{a,*}.{zip,z{i,a}p}":     "a.zip",
		"{res/a/*.log,a.zip}":     "a.zip res/a/deep.log",
		"{.dot,top}.log":          ".dot.log top.log",
		"{*,x}.log":               "top.log",
		"res/**/*.txt":            "res/a/b/s.txt res/far/f.txt res/r.txt",
		"**.log":                  "res/a/deep.log top.log",
		"**/**/*.log":             "res/a/deep.log top.log",
		"**.{log,zip}":            "a.zip res/a/deep.log top.log",
		"r**p.log":                "res/a/deep.log",
		"res/a/b/**":              "res/a/b/s.txt",
		"**":                      "a.html a.zip res top.log",
		"**/.*.log":               ".dot.log",
		`\**.log`:                 "",
		"res/a/{b,b/s.txt}":       "res/a/b",
		"res/{,a/}{r.txt,absent}": "res/r.txt",
	} {
		assert.Equal(t, want, globbed(t, tree, pattern), pattern)
	}
}

func TestGlobPutsARealNameFirst(t *testing.T) {
	tree, _ := job(t, "a[1].txt", "a1.txt", "s{1}x.txt", "p{a,b}", "pa", "q{a,b}x", "qax", "d[1]/f", "d1/f",
		"r[run-1].txt", "open{x", "o{/c}", "e2")
	for pattern, want := range map[string]string{
		"a[1].txt": "a[1].txt", "a[1]*.txt": "a1.txt a[1].txt", "a[1].{txt,csv}": "a[1].txt", "s{1}*.txt": "s{1}x.txt",
		"p{a,b}": "p{a,b}", "q{a,b}*": "qax q{a,b}x", "d[1]/*": "d[1]/f", "r[run-1]*": "r[run-1].txt",
		"open{*": "open{x", "o{/*}": "o{/c}", "e[12]": "e2", `a\[1\].txt`: "a[1].txt", `p\{a,b\}`: "p{a,b}",
	} {
		assert.Equal(t, want, globbed(t, tree, pattern), pattern)
	}
	var failure error
	for _, failure = range tree.Glob("/job/[9-1]*") {
		break
	}
	assert.ErrorContains(t, failure, "malformed")
}

func TestGlobAgreesWithBashOnRandomPatterns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pick := func(words string) string {
		all := strings.Fields(words)
		return all[random.IntN(len(all))]
	}
	var files []string
	for range 60 {
		files = append(files, pick("./ a/ b/ .a/ a/b/ a/1/ b/.b/ 1/a/a/")+pick("a b ab 1 a1 .a")+pick(".x .y"))
	}
	tree, dir := job(t, files...)
	for range 200 {
		pattern := pick("./ */ **/ {a,b}/ [!a]/ a/**/ **/a/ {a/b,1}/ .*/") +
			pick("* ? a* [ab]* {a,?}? [[:digit:]] *{1,b} .* {.a,a}") + pick(".x .? .{x,y} .[!x]")
		cmd := exec.Command("bash", "-O", "globstar", "-O", "nullglob", "-c",
			"GLOBIGNORE=../*; shopt -u dotglob; for f in "+strings.TrimPrefix(pattern, "./")+`; do [[ -f $f && $f != ./* ]] && echo "$f"; done; :`)
		cmd.Dir = dir
		out, err := cmd.Output()
		require.NoError(t, err)
		want := slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
		require.Equal(t, strings.Join(want, " "), globbed(t, tree, pattern), pattern)
	}
}
