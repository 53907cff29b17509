// Package crds holds the CustomResourceDefinitions that "make generate" writes
// from package v1alpha1, for programs that install them.
package crds

import "embed"

// Files holds one YAML document for each kind.
//
//go:embed *.yaml
var Files embed.FS
