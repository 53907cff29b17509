package storageconfig

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/internal/strict"
)

// dialect is how a document differs from the plain JSON form of its types: it
// takes Funnel's spellings, and answers Funnel's other keys with advice.
func dialect() []strict.Option {
	spellings := []strict.Option{
		strict.AnyCase(),
		strict.ExactCase[corev1.Volume](),
		strict.ExactCase[corev1.VolumeMount](),
		strict.Prepare[metav1.Duration](unwrapDuration),
		strict.Prepare[Amounts](addUnits),
		strict.Prepare[*OidcAuth](absentIfBlank),
	}
	return slices.Concat(spellings, retiredKeys(), foreignKeys(), foreignSections[written](), foreignSections[Policy]())
}

// unwrapDuration reads {duration: 30s}. It takes {disabled: true} as absence:
// that lifts a deadline on a whole transfer, which Stowage never has.
func unwrapDuration(n *strict.Node) (*strict.Node, error) {
	if n.Blank() && n.Kind != strict.Bool {
		return nil, nil
	}
	if n.Kind != strict.Map {
		return n, nil
	}
	var wrapped struct {
		Duration *strict.Node
		Disabled bool
	}
	faults := strict.DecodeNode(n, &wrapped, strict.AnyCase())
	if len(faults) > 0 || wrapped.Disabled == (wrapped.Duration != nil) {
		return nil, errors.New(`must be a duration such as "30s", or {duration: 30s}`)
	}
	return wrapped.Duration, nil
}

var bareNumber = regexp.MustCompile(`^[-+]?[\d.]+$`)

// addUnits makes "RamGb: 4" mean what its name says, where a quantity would be four bytes.
func addUnits(n *strict.Node) (*strict.Node, error) {
	amounts := *n
	amounts.Children = nil
	for _, child := range n.Children {
		amount := *child
		amount.Text = strings.TrimSpace(amount.Text)
		switch {
		case amount.Kind == strict.Text && amount.Text == "":
			amount.Kind = strict.Null
		case strings.HasSuffix(strict.Fold(amount.Key), "gb") && bareNumber.MatchString(amount.Text):
			amount.Kind, amount.Text = strict.Text, amount.Text+"Gi"
		}
		amounts.Children = append(amounts.Children, &amount)
	}
	return &amounts, nil
}

func absentIfBlank(n *strict.Node) (*strict.Node, error) {
	if n.Blank() {
		return nil, nil
	}
	return n, nil
}
