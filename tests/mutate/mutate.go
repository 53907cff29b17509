// Package mutate gives fuzz targets a seeded corpus, so that a plain `go test`
// is a short fuzzing run, and the same one every time.
package mutate

import (
	"flag"
	"iter"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// token keeps words whole, so that most mutants get past the syntax.
var token = regexp.MustCompile(`(?s)\w+| +|.`)

var awkward = []string{
	"", " ", "\n", "\t", "\r", "\x00", "\xff", "\uFEFF", "é", "/", "//", "..", "/../", ".", "*", "?", "#", "@", "%", "%2e", "$(X)", `\`,
	`"`, "'", ":", ": ", ",", "- ", "[", "]", "{", "}", "[]", "{}", "{{", "}}", "{{.TaskId}}", "&a ", "*a", "<<: ", "!!", "|", "---\n",
	"null", "true", "0", "-1", "010", "1.5", "1e308", "1e999", ".nan", "9223372036854775808", strings.Repeat("a", 300),
}

// Corpus yields the seeds, and then n mutants of them. The order of the seeds
// makes no difference. Under -fuzz it yields only the seeds, and leaves the time
// to the fuzzer.
func Corpus(n int, seeds ...string) iter.Seq[string] {
	return func(yield func(string) bool) {
		var tokens [][]string
		for _, seed := range slices.Sorted(slices.Values(seeds)) {
			if !yield(seed) {
				return
			}
			tokens = append(tokens, append(token.FindAllString(seed, -1), ""))
		}
		if fuzz := flag.Lookup("test.fuzz"); fuzz != nil && fuzz.Value.String() != "" {
			return
		}
		random := rand.New(rand.NewPCG(0, 0))
		for range n {
			mutant := slices.Clone(pick(random, tokens))
			for range 1 + random.IntN(2) {
				mutant = change(random, mutant, pick(random, tokens))
			}
			if !yield(strings.Join(mutant, "")) {
				return
			}
		}
	}
}

func change(random *rand.Rand, tokens, donor []string) []string {
	at := random.IntN(len(tokens))
	switch from := random.IntN(len(donor)); random.IntN(4) {
	case 0:
		tokens[at] = pick(random, awkward)
	case 1:
		tokens[at] += pick(random, awkward)
	case 2:
		tokens[at] = donor[from]
	default:
		tokens = slices.Insert(tokens, at, donor[from:min(len(donor), from+random.IntN(12))]...)
	}
	return tokens
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }
