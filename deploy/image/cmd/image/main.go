// Command image writes Stowage's container image to a file.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/stowage-dev/stowage/deploy/image"
)

func main() {
	binaries := flag.String("binaries", "bin", "folder that holds Stowage's programs")
	caBundle := flag.String("ca-bundle", image.CABundle, "file of CA certificates for the image to trust")
	tag := flag.String("tag", "stowage:dev", "name of the image")
	output := flag.String("o", "dist/stowage-image.tar", "file to write")
	index := flag.String("index", "", "also write an OCI layout to this folder, from the folders of binaries in the arguments, each named after its architecture")
	flag.Parse()

	spec, err := image.Stowage(*binaries, *caBundle)
	if err == nil {
		err = save(spec, *tag, *output)
	}
	if err == nil && *index != "" {
		err = saveIndex(*index, *caBundle, flag.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
	fmt.Fprintf(os.Stderr, "Wrote %s to %s.\n", *tag, *output)
}

func save(spec image.Spec, tag, output string) error {
	if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
		return err
	}
	file, err := os.Create(output)
	if err != nil {
		return err
	}
	if err := errors.Join(spec.Write(file, tag), file.Close()); err != nil {
		return errors.Join(err, os.Remove(output))
	}
	return nil
}

func saveIndex(output, caBundle string, folders []string) error {
	var specs []image.Spec
	for _, folder := range folders {
		spec, err := image.Stowage(folder, caBundle)
		if err != nil {
			return err
		}
		spec.Architecture = filepath.Base(folder)
		specs = append(specs, spec)
	}
	return image.WriteIndex(output, specs...)
}
