package starter

// Search attributes are only an index. Temporal bounds their size, and its
// stores differ in how they escape, fold case and split lists, so a value is
// indexed in a shortened form that every store handles alike. A query built
// from the same forms finds a superset of the matches, and the memo, which is
// exact, decides.

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.temporal.io/sdk/temporal"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

const (
	// maxKeywordRunes is the width of a keyword column in the SQL stores.
	maxKeywordRunes = 255
	// maxAttributeBytes is Temporal's limit of 2 KiB, less room for the payload's metadata.
	maxAttributeBytes = 2<<10 - 128
	// maxMemoBytes keeps the memo inside the 64 KiB column of the MySQL store.
	maxMemoBytes = 48 << 10
	// maxQueryTags bounds a query; the memo checks the remaining tags.
	maxQueryTags = 4

	// moreTags marks a task whose tags did not all fit in the index.
	moreTags = "stowage.dev/more-tags"
	memoKey  = "task"
)

// memo is what a list needs to know about a task, without its history.
type memo struct {
	Name  string            `json:"name,omitempty"`
	Owner string            `json:"owner,omitempty"`
	Tags  map[string]string `json:"tags,omitempty"`
	// TagsInHistory is set in place of Tags that are too large for a memo.
	TagsInHistory bool `json:"tagsInHistory,omitempty"`
}

func newMemo(s api.Submission) memo {
	m := memo{Name: s.Task.Name, Owner: s.Owner, Tags: s.Task.Tags}
	if len(encode(m)) > maxMemoBytes {
		m.Tags, m.TagsInHistory = nil, true
	}
	return m
}

func searchAttributes(s api.Submission) temporal.SearchAttributes {
	updates := []temporal.SearchAttributeUpdate{
		temporal.NewSearchAttributeKeyKeyword(api.AttributeState).ValueSet(string(tes.Queued)),
	}
	for name, value := range map[string]string{api.AttributeName: s.Task.Name, api.AttributeOwner: s.Owner} {
		if value != "" {
			updates = append(updates, temporal.NewSearchAttributeKeyKeyword(name).ValueSet(keyword(value)))
		}
	}
	tags := maps.Clone(s.Task.Tags)
	if run := s.Task.Run(); run != "" {
		tags[tes.TagRun] = run
	}
	if words := tagKeywords(tags); len(words) > 0 {
		updates = append(updates, temporal.NewSearchAttributeKeyKeywordList(api.AttributeTags).ValueSet(words))
	}
	return temporal.NewSearchAttributes(updates...)
}

// keyword returns the indexed form of text. It maps rune by rune, so a prefix
// stays a prefix, and it leaves nothing that could end a quoted string. The
// heart is the separator of lists in the SQLite store.
func keyword(text string) string {
	runes := []rune(text)
	runes = runes[:min(len(runes), maxKeywordRunes)]
	for i, r := range runes {
		if !unicode.IsPrint(r) || strings.ContainsRune("'\"`\\♡", r) {
			runes[i] = '_'
		}
	}
	return string(runes)
}

func tagKeyword(key, value string) string {
	if value == "" {
		return keyword(key)
	}
	return keyword(key + "=" + value)
}

// tagKeywords returns "key" and "key=value" for as many tags as fit.
func tagKeywords(tags map[string]string) []string {
	var all []string
	for key, value := range tags {
		all = append(all, tagKeyword(key, ""), tagKeyword(key, value))
	}
	slices.Sort(all)

	var kept []string
	room, full := maxAttributeBytes-len(encode([]string{moreTags})), false
	for _, word := range slices.Compact(all) {
		if size := len(encode(word)) + len(","); size > room {
			full = true
		} else if word != "" {
			kept, room = append(kept, word), room-size
		}
	}
	if full {
		kept = append(kept, moreTags)
	}
	return kept
}

// query returns a visibility query that finds at least the tasks that match.
func (f Filter) query() string {
	terms := []string{"WorkflowType = " + literal(api.WorkflowTask)}
	if f.NamePrefix != "" {
		terms = append(terms, api.AttributeName+" STARTS_WITH "+literal(f.NamePrefix))
	}
	if f.Owner == api.NoOwner {
		terms = append(terms, api.AttributeOwner+" IS NULL")
	} else if f.Owner != "" {
		terms = append(terms, api.AttributeOwner+" = "+literal(f.Owner))
	}
	if f.State != "" {
		terms = append(terms, stateTerm(f.State))
	}
	if f.Run != "" {
		terms = append(terms, runTerm(f.Run))
	}
	keys := slices.Sorted(maps.Keys(f.Tags))
	for _, key := range keys[:min(len(keys), maxQueryTags)] {
		if word := tagKeyword(key, f.Tags[key]); word != "" {
			terms = append(terms, api.AttributeTags+" IN ("+literal(word)+", "+literal(moreTags)+")")
		}
	}
	return strings.Join(terms, " AND ")
}

// sprocketRun is the form of the names that Sprocket makes up.
var sprocketRun = regexp.MustCompile(`^[A-Za-z0-9]{12}$`)

// runTerm is the query's half of [tes.Task.Run].
func runTerm(run string) string {
	words := []string{literal(moreTags)}
	for _, key := range []string{tes.TagRun, tes.TagRootWorkflow, tes.TagWorkflow, tes.TagTaskGroup} {
		words = append(words, literal(tagKeyword(key, run)))
	}
	term := api.AttributeTags + " IN (" + strings.Join(words, ", ") + ")"
	if !sprocketRun.MatchString(run) {
		return term
	}
	// Sprocket's tag only starts with the run, and earlier releases indexed nothing but the tags.
	return "(" + term + " OR (" + api.AttributeTags + " = " + literal(tes.TagTaskGroup) + " AND " + api.AttributeTags + " != " + literal(tes.TagRun) + "))"
}

// stateTerm is the query's half of visibleState.
func stateTerm(state tes.State) string {
	term := api.AttributeState + " = " + literal(string(state))
	if state != tes.SystemError {
		return term
	}
	var unfinished []string
	for _, s := range tes.States() {
		if !s.Final() {
			unfinished = append(unfinished, literal(string(s)))
		}
	}
	return "(" + term + " OR (ExecutionStatus != 'Running' AND " +
		api.AttributeState + " IN (" + strings.Join(unfinished, ", ") + ")))"
}

// literal is the only way for a value to enter a query.
func literal(text string) string { return "'" + keyword(text) + "'" }

func timeLiteral(t time.Time) string { return literal(t.UTC().Format(time.RFC3339Nano)) }
