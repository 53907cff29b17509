package lifecycle

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// applyScalePolicy gives volume sets the chart's admission policy, since a lab with no storage host has no release of the chart.
func (c Checkout) applyScalePolicy(ctx context.Context) error {
	const template = "templates/scale.yaml"
	chart := filepath.Join(string(c), "deploy", "helm", "stowage")
	// The checkout may be that of a release whose sets cannot be scaled.
	if _, err := os.Stat(filepath.Join(chart, template)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	policy, err := tool(ctx, nil, "helm", "template", "lab", chart, `--set=stowageDefaults.volumeSets\.enabled=true`, "--set=webhook.enabled=false", "--show-only="+template)
	if err == nil {
		_, err = tool(ctx, policy, "kubectl", "apply", "--server-side", "--force-conflicts", "--validate=false", "--filename=-")
	}
	return err
}
