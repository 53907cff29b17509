// Package image builds container images from files on disk, with no container
// engine and no registry. An image depends only on its Spec and on the bytes
// of its files, so the same inputs give the same digest on any machine.
package image

import (
	"cmp"
	"fmt"
	"io"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Spec describes a one-layer Linux image.
type Spec struct {
	// Architecture is a value of GOARCH. The default is this machine's.
	Architecture string
	Entries      []Entry
	Entrypoint   []string
	Cmd          []string
	// User is empty for an image that leaves the choice to the Pod.
	User string
}

// Build assembles the image in memory.
func (s Spec) Build() (v1.Image, error) {
	files, err := archive(s.Entries)
	if err != nil {
		return nil, err
	}
	// Compression would cost seconds on every lab reload, and would tie the
	// digest to the compressor's version.
	return s.around(static.NewLayer(files, types.DockerUncompressedLayer))
}

func (s Spec) platform() *v1.Platform {
	return &v1.Platform{OS: "linux", Architecture: cmp.Or(s.Architecture, runtime.GOARCH)}
}

func (s Spec) around(layer v1.Layer) (v1.Image, error) {
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           s.platform().OS,
		Architecture: s.platform().Architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Env:        []string{searchPath},
			Entrypoint: s.Entrypoint,
			Cmd:        s.Cmd,
			User:       s.User,
		},
	})
	if err != nil {
		return nil, fmt.Errorf("configure the image: %w", err)
	}
	return mutate.AppendLayers(base, layer)
}

// Write builds the image and writes it, named tag, as an archive that
// containerd, kind and Docker can load.
func (s Spec) Write(w io.Writer, tag string) error {
	ref, err := name.NewTag(tag)
	if err != nil {
		return fmt.Errorf("image tag: %w", err)
	}
	img, err := s.Build()
	if err != nil {
		return err
	}
	return tarball.Write(ref, img, w)
}
