package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// Entry is one file, directory or link of an image. Missing parent directories
// are implied, and belong to root.
type Entry struct {
	Header  tar.Header
	content []byte
}

// File is a regular file. Its mode is in Unix notation, such as 0o755.
func File(name string, mode int64, content []byte) Entry {
	return Entry{
		Header:  tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(content))},
		content: content,
	}
}

// Dir is a directory. Its mode is in Unix notation, such as 0o1777.
func Dir(name string, mode int64) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}}
}

// archive packs entries into a layer. Sorting by name makes the result
// reproducible, and puts each directory before what it holds.
func archive(entries []Entry) ([]byte, error) {
	byName, err := index(entries)
	if err != nil {
		return nil, err
	}
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		entry := byName[name]
		entry.Header.Name = strings.TrimPrefix(name, "/")
		entry.Header.ModTime = time.Unix(0, 0)
		if err := w.WriteHeader(&entry.Header); err != nil {
			return nil, fmt.Errorf("archive %s: %w", name, err)
		}
		if _, err := w.Write(entry.content); err != nil {
			return nil, fmt.Errorf("archive %s: %w", name, err)
		}
	}
	if err := w.Close(); err != nil {
		return nil, fmt.Errorf("finish the layer: %w", err)
	}
	return layer.Bytes(), nil
}

// index keys entries by name, and adds the directories that they imply.
func index(entries []Entry) (map[string]Entry, error) {
	byName := make(map[string]Entry, len(entries))
	for _, entry := range entries {
		name := entry.Header.Name
		if !path.IsAbs(name) || name != path.Clean(name) || name == "/" {
			return nil, fmt.Errorf("image entry %q must be a clean absolute path below /", name)
		}
		if _, taken := byName[name]; taken {
			return nil, fmt.Errorf("image entry %q is given twice", name)
		}
		byName[name] = entry
	}
	for _, entry := range entries {
		for dir := path.Dir(entry.Header.Name); dir != "/"; dir = path.Dir(dir) {
			if _, given := byName[dir]; !given {
				byName[dir] = Dir(dir, 0o755)
			}
		}
	}
	return byName, nil
}
