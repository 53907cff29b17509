package ui

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
)

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"ago": ago, "bytes": byteSize, "count": count, "decimal": decimal, "duration": duration, "plural": plural, "seconds": seconds,
	"clip": clipText, "command": shellCommand, "sentence": sentence, "state": stateLabel, "tone": stateTone, "user": userName,
	"releaseForm": newReleaseForm, "runURL": runURL, "tagURL": tagURL, "taskURL": taskURL,
}).ParseFS(files, "templates/*.html"))

// page is what every template of a whole page gets.
type page struct {
	Title string
	// Section is the entry of the main menu under which the page belongs.
	Section string
	// Live has the script keep the page current.
	Live    bool
	Content any

	Identity
	// Admitted is unset on the page that refuses a request before its user is known.
	Admitted bool
	// SignOut is set if the user signed in with a token.
	SignOut bool
}

// render sends a whole page, or nothing if its template fails.
func (v visit) render(status int, name string, p page) error {
	if v.viewer != nil {
		p.Identity, p.Admitted = v.viewer.Identity(), true
		p.SignOut = savedToken(v.Request) != "" && v.Header.Get("Authorization") == ""
	}
	html, err := execute(name, p)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = v.w.Write(html) // Only the connection can fail, and then there is nobody to tell.
	return nil
}

// stream adds to a page that has been begun, and sends that at once.
func (v visit) stream(name string, data any) error {
	html, err := execute(name, data)
	if err != nil {
		return err
	}
	if _, err := v.w.Write(html); err != nil {
		return err
	}
	return http.NewResponseController(v.w).Flush()
}

// execute is the only way to HTML, so that no template can forget to make text inert.
func execute(name string, data any) ([]byte, error) {
	var html bytes.Buffer
	if err := templates.ExecuteTemplate(&html, name, data); err != nil {
		return nil, err
	}
	return inert(html.Bytes()), nil
}

// inert spells out the characters that html/template lets through, and that could hide or reorder text.
func inert(html []byte) []byte {
	shown := bytes.NewBuffer(make([]byte, 0, len(html)))
	for _, r := range string(html) {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.Bytes()
}

// serveStatic needs no credentials: the page that asks for them uses these files too.
func serveStatic(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	content, err := fs.ReadFile(files, "static/"+name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
