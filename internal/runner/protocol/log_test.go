package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/mutate"
)

// awkward returns n bytes of the kinds that JSON inflates or cannot hold.
func awkward(random *rand.Rand, n int) []byte {
	alphabet := [][]string{{"a", "\n"}, {"é", "語", "😀"}, {`"`, "a"}, {"\x00", "<", "\u2028"}, {"\xff", "\x80", "a"},
		{"a", "\r", "\n", endHeading, position{stream: Stderr, offset: 3}.heading(), `{"report":{}}`}}[random.IntN(6)]
	var data []byte
	for len(data) < n {
		data = append(data, alphabet[random.IntN(len(alphabet))]...)
	}
	return data[:n]
}

func oversized(random *rand.Rand) Report {
	text := func(n int) string { return strings.ToValidUTF8(string(awkward(random, n)), "") }
	report := Report{
		Error:     text(20 << 10),
		StartTime: time.Unix(1e9, 0).UTC(),
		Stdout:    tes.Excerpt{Offset: 7, Data: awkward(random, 2*MaxTailBytes)},
		Stderr:    tes.Excerpt{Data: awkward(random, 2*MaxTailBytes)},
	}
	for range 3 * MaxNotes {
		report.Notes = append(report.Notes, text(2*MaxNoteBytes))
	}
	for range 2000 {
		report.Outputs = append(report.Outputs, tes.OutputFileLog{URL: text(100), Path: text(100)})
	}
	return report
}

func logOf(t *testing.T, reports ...Report) string {
	t.Helper()
	var log strings.Builder
	for _, report := range reports {
		require.NoError(t, NewLogWriter(&log).Report(report))
	}
	return log.String()
}

func readTail(t *testing.T, text string, tailBytes int) Log {
	t.Helper()
	log, err := ReadTail(strings.NewReader(text), tailBytes)
	require.NoError(t, err)
	return log
}

func TestOutputIsPlainTextBelowAHeadingForEachStream(t *testing.T) {
	var text strings.Builder
	log := NewLogWriter(&text)
	for _, write := range []struct {
		to   io.Writer
		data string
	}{
		{log.Stdout(), "one\n\n{\"a\": 1}\ntw"}, {log.Stdout(), "o\n"}, {log.Stderr(), "warning\n"},
		{log.Stdout(), `{"report":{}}` + "\n"}, {log.Stdout(), "no line feed"},
	} {
		_, err := io.WriteString(write.to, write.data)
		require.NoError(t, err)
	}
	assert.Nil(t, readTail(t, text.String(), 100).Report, "output is never taken for a report")
	require.NoError(t, log.Report(Report{}))

	assert.Equal(t, `==> stdout from byte 0 <==
one

{"a": 1}
two
==> stderr from byte 0 <==
warning
{"stdout":{"offset":18,"data":"{\"report\":{}}\n"}}
==> stdout from byte 32, unfinished line <==
no line feed

{"report":{}}
`, text.String())
}

func TestTheStartOfALineIsWrittenThoughItsEndNeverComes(t *testing.T) {
	reader, writer := io.Pipe()
	_, err := io.WriteString(NewLogWriter(writer).Stderr(), "working...")
	require.NoError(t, err)

	text := make([]byte, 100)
	n, err := reader.Read(text)
	require.NoError(t, err)
	assert.Equal(t, "working...", readTail(t, string(text[:n]), 100).Stderr.Text())
}

func TestTheEndOfALogGivesItsBytesTheirTrueOffsets(t *testing.T) {
	var want, text bytes.Buffer
	log := NewLogWriter(&text)
	for i := range 10_000 {
		fmt.Fprintf(io.MultiWriter(&want, log.Stdout()), "%40d\n", i)
	}
	_, rotated, _ := bytes.Cut(text.Bytes()[text.Len()/2:], []byte("\n"))

	stdout, _, _, err := ReadPage(bytes.NewReader(rotated), Offsets{}, 1<<20)

	require.NoError(t, err)
	assert.Greater(t, len(stdout.Data), len(rotated)-headingInterval-1000)
	assert.Equal(t, want.String()[stdout.Offset:], stdout.Text())
}

func TestAFloodOfShortLinesTakesFewLinesOfTheLog(t *testing.T) {
	var text bytes.Buffer
	flood := strings.Repeat("y\n", 16<<10)
	_, err := io.WriteString(NewLogWriter(&text).Stdout(), flood)
	require.NoError(t, err)

	assert.Less(t, bytes.Count(text.Bytes(), []byte("\n")), 10)
	assert.Equal(t, flood, readTail(t, text.String(), len(flood)).Stdout.Text())
}

func TestALogsNamesComeBack(t *testing.T) {
	name := LogName{Start: time.UnixMilli(1_800_000_000_000), Pod: "t1-r2-abcde", Executor: 12, Stream: Stderr}
	for text, want := range map[string]int64{name.String(): -1, name.Block(0, true): 0, name.Block(7, false): 7} {
		got, block, found := ParseLogName(text)
		require.True(t, found, text)
		assert.Equal(t, name, got)
		assert.Equal(t, want, block)
	}
	for _, text := range []string{"", "../" + name.String(), name.String() + ".part", name.String() + "\n"} {
		_, _, found := ParseLogName(text)
		assert.False(t, found, text)
	}
}

func TestAnyReportFitsItsBoundsAndItsLinesAndComesBack(t *testing.T) {
	for seed := range uint64(12) {
		report := oversized(rand.New(rand.NewPCG(seed, 0)))
		bounded := report.Bounded(MaxTailBytes)
		encoded, err := json.Marshal(bounded)
		require.NoError(t, err)
		require.Less(t, len(encoded), maxReportBytes, "seed %d", seed)
		require.Len(t, bounded.Notes, MaxNotes)
		require.Equal(t, report.Stdout.End(), bounded.Stdout.End())

		text := logOf(t, report)

		require.LessOrEqual(t, strings.Count(text, "\n"), ReportLines, "seed %d", seed)
		for line := range strings.Lines(text) {
			require.Less(t, len(line), maxLineBytes, "seed %d", seed)
		}
		require.Equal(t, &bounded, readTail(t, text, MaxTailBytes).Report, "seed %d", seed)
	}
}

func TestPagesPutConcurrentStreamsBackTogether(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		want := [2][]byte{awkward(random, 1+random.IntN(40<<10)), awkward(random, 1+random.IntN(40<<10))}
		var log bytes.Buffer
		writer := NewLogWriter(&log)
		var writing sync.WaitGroup
		for i, out := range []io.Writer{writer.Stdout(), writer.Stderr()} {
			size := 1 + random.IntN(12<<10)
			writing.Go(func() {
				for chunk := range slices.Chunk(want[i], size) {
					_, _ = out.Write(chunk)
				}
			})
		}
		writing.Wait()
		require.NoError(t, writer.Report(Report{Stdout: lastBytes(tes.Excerpt{Data: want[0]}, 100)}))

		var got [2][]byte
		limit := 2000 + random.IntN(20<<10)
		for finished := false; !finished; {
			stdout, stderr, done, err := ReadPage(strings.NewReader(strings.ReplaceAll(log.String(), "\r\n", "\n")), Offsets{Stdout: int64(len(got[0])), Stderr: int64(len(got[1]))}, limit)
			require.NoError(t, err)
			require.LessOrEqual(t, max(len(stdout.Data), len(stderr.Data)), limit)
			got[0], got[1], finished = append(got[0], stdout.Data...), append(got[1], stderr.Data...), done
		}
		require.Equal(t, want, got, "seed %d", seed)
	}
}

func TestAPageStopsAtAGapAndTheNextStartsAfterIt(t *testing.T) {
	frames := `{"stdout":{"offset":10,"data":"ab"}}` + "\n" + `{"stdout":{"offset":20,"data":"cd"}}` + "\n"
	page := func(log string, from int64) (tes.Excerpt, bool) {
		stdout, _, done, err := ReadPage(strings.NewReader(log), Offsets{Stdout: from}, 100)
		require.NoError(t, err)
		return stdout, done
	}

	first, done := page(frames+logOf(t, Report{}), 0)
	assert.Equal(t, tes.Excerpt{Offset: 10, Data: []byte("ab")}, first)
	assert.False(t, done)

	second, done := page(frames+logOf(t, Report{}), first.End())
	assert.Equal(t, tes.Excerpt{Offset: 20, Data: []byte("cd")}, second)
	assert.True(t, done)

	_, done = page(frames, first.End())
	assert.False(t, done)
}

func TestAKilledStepLeavesItsFramesAndItsPanicButNoReport(t *testing.T) {
	var text strings.Builder
	_, _ = io.WriteString(NewLogWriter(&text).Stderr(), "012345678\n")
	text.WriteString(endHeading)
	whole := logOf(t, oversized(rand.New(rand.NewPCG(1, 0))))
	text.WriteString(whole[:len(whole)/2] + strings.Repeat("x", 1<<20) + "\npanic: boom\n")

	log := readTail(t, text.String(), 4)

	assert.Nil(t, log.Report)
	assert.Equal(t, tes.Excerpt{Offset: 6, Data: []byte("678\n")}, log.Stderr)
	assert.Len(t, log.Other, otherBytes)
	assert.Contains(t, log.Other, "panic: boom")
}

func TestWhatAnExecutorWritesToTheLogCannotHideTheReportOrBreakABound(t *testing.T) {
	forged := `{"stdout":{"offset":-5,"data":"x"}}` + "\n" +
		`{"reportPart":{"index":0,"count":99999,"data":"{"}}` + "\n" +
		`{"report":{"startTime":"2020-01-01T00:00:00+24:00","stdout":{"offset":-1,"data":"0123456789"},"notes":[` +
		strings.Repeat(`"n",`, 99) + `"n"]}}` + "\n"

	log := readTail(t, forged, 4)
	assert.Zero(t, log.Stdout)
	assert.Equal(t, tes.Excerpt{Offset: 6, Data: []byte("6789")}, log.Report.Stdout)
	assert.Len(t, log.Report.Notes, MaxNotes)
	_, err := json.Marshal(log.Report)
	assert.NoError(t, err)

	assert.Equal(t, &Report{ExitCode: 3}, readTail(t, forged+"no newline"+logOf(t, Report{ExitCode: 3}), 4).Report)
}

func TestMountsAreNeverCutShort(t *testing.T) {
	report := Report{Remount: true, Mounts: slices.Repeat([]string{strings.Repeat("m", 3000)}, 200)}.Bounded(0)

	assert.False(t, report.Remount)
	assert.Contains(t, report.Error, "mount points")
}

func TestALogThatBreaksOffIsAnError(t *testing.T) {
	_, err := ReadTail(io.MultiReader(strings.NewReader(logOf(t, Report{ExitCode: 1})), iotest.ErrReader(assert.AnError)), 0)

	assert.ErrorIs(t, err, assert.AnError)
}

func TestOnlyALargeLogMayRotate(t *testing.T) {
	log := NewLogWriter(io.Discard)
	for _, want := range []bool{false, true} {
		_, err := log.Stdout().Write(bytes.Repeat([]byte("x"), 5<<20))
		require.NoError(t, err)
		assert.Equal(t, want, log.MayRotate())
	}
}

func FuzzAnyLogIsReadWithinItsBounds(f *testing.F) {
	for text := range mutate.Corpus(2000,
		`{"stdout":{"offset":3,"data":"abcdefgh"}}`+"\n"+`{"stderr":{"offset":9223372036854775800,"data":"abcdef"}}`+"\n",
		"==> stdout from byte 3 <==\nabcdefgh\n==> stderr from byte 999999999999999999, unfinished line <==\nabcdef\n",
		`{"reportPart":{"index":0,"count":2,"data":"{"}}`+"\n"+`{"reportPart":{"index":1,"count":2,"data":"}"}}`+"\n",
		`{"report":{"exitCode":3,"startTime":"2020-01-01T00:00:00Z","stdout":{"offset":1,"data":"0123456789"},"notes":["n"]}}`+"\n",
	) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const limit = 4
		log := readTail(t, text, limit)
		stdout, stderr, _, err := ReadPage(strings.NewReader(text), Offsets{Stdout: 2}, limit)
		require.NoError(t, err)
		excerpts := []tes.Excerpt{log.Stdout, log.Stderr, stdout, stderr}
		if log.Report != nil {
			excerpts = append(excerpts, log.Report.Stdout, log.Report.Stderr)
		}
		for _, excerpt := range excerpts {
			assert.LessOrEqual(t, len(excerpt.Data), limit)
			assert.GreaterOrEqual(t, excerpt.Offset, int64(0))
		}
		_, err = json.Marshal(log)
		assert.NoError(t, err, "it must fit in a history")
	})
}
