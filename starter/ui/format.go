package ui

import (
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/clip"
)

func taskURL(id api.TaskID) string { return Root + "tasks/" + url.PathEscape(string(id)) }

func runURL(name string) string {
	if name == "." || name == ".." {
		// A browser resolves these in a path, however they are escaped.
		return Root + "runs/?name=" + name
	}
	return Root + "runs/" + url.PathEscape(name)
}

var ownerScheme = regexp.MustCompile(`^(basic:|oidc:[^#]*#)`)

// userName is a task's owner without the scheme and the issuer.
func userName(owner string) string { return ownerScheme.ReplaceAllString(owner, "") }

func ago(t time.Time) string { return humanize.Time(t) }

func byteSize(n int64) string { return humanize.IBytes(uint64(max(0, n))) }

func count(n int) string { return humanize.Comma(int64(n)) }

func plural(n int, noun string) string { return count(n) + " " + english.PluralWord(n, noun, "") }

func clipText(limit int, text string) string { return clip.To(text, limit) }

func seconds(n float64) string { return duration(time.Duration(n * float64(time.Second))) }

// decimal is for amounts above zero, and never rounds one down to that.
func decimal(n float64) string { return humanize.Ftoa(max(0.01, math.Round(n*100)/100)) }

// duration keeps the two largest units.
func duration(d time.Duration) string {
	switch whole := int(d.Round(time.Second).Seconds()); {
	case d > 0 && d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case whole < 10:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case whole < 60:
		return fmt.Sprintf("%d s", whole)
	case whole < 60*60:
		return fmt.Sprintf("%d min %d s", whole/60, whole%60)
	default:
		return fmt.Sprintf("%d h %d min", whole/3600, whole/60%60)
	}
}

var plainWord = regexp.MustCompile(`^[a-z]+( |$)`)

// sentence capitalizes a message, unless it starts with something like a path or a field's name.
func sentence(message string) string {
	if !plainWord.MatchString(message) {
		return message
	}
	return strings.ToUpper(message[:1]) + message[1:]
}

func stateLabel(state tes.State) string {
	return sentence(strings.ReplaceAll(strings.ToLower(string(state)), "_", " "))
}

// tone is a class of the style sheet, which gives it a color and a shape.
type tone string

const (
	toneGood    tone = "good"
	toneBad     tone = "bad"
	toneBusy    tone = "busy"
	toneWaiting tone = "waiting"
	toneQuiet   tone = "quiet"
)

func stateTone(state tes.State) tone {
	switch state {
	case tes.Complete:
		return toneGood
	case tes.ExecutorError, tes.SystemError:
		return toneBad
	case tes.Initializing, tes.Running:
		return toneBusy
	case tes.Queued, tes.Canceling:
		return toneWaiting
	default:
		return toneQuiet
	}
}

var bareArgument = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellCommand quotes arguments as a shell would need them, so that it shows where each ends.
func shellCommand(arguments []string) string {
	quoted := make([]string, len(arguments))
	for i, argument := range arguments {
		if quoted[i] = argument; !bareArgument.MatchString(argument) {
			quoted[i] = "'" + strings.ReplaceAll(argument, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

var (
	userInfo = regexp.MustCompile(`://(?:[^/]*:.*|[^/]*)@`)
	urlQuery = regexp.MustCompile(`(?s)(://[^?]*)\?.*`)
)

// withoutSecrets leaves out the parts of a URL that can hold a password or a signature, since screens get shared.
func withoutSecrets(address string) string {
	return userInfo.ReplaceAllString(urlQuery.ReplaceAllString(address, "$1?…"), "://…@")
}

// excerpt is the start of a list that may be too long for a page.
type excerpt[T any] struct {
	Items []T
	Total int
}

func firstOf[T any](all []T, limit int) excerpt[T] {
	return excerpt[T]{Items: all[:min(len(all), limit)], Total: len(all)}
}

// More is the number of items that were left out.
func (e excerpt[T]) More() int { return e.Total - len(e.Items) }
