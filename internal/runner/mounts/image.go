package mounts

import (
	"path"
	"slices"
	"strings"
)

// Image is what an image holds, as its user sees it. It is stored, so a JSON key is never renamed.
type Image struct {
	User    int    `json:"user"`
	Group   int    `json:"group"`
	Workdir string `json:"workdir"`
	// Architecture is that of the node that was asked. One digest can name other files on another.
	Architecture string `json:"architecture"`
	// Layers tells these files from any others, but only on the node that was asked. It may be empty.
	Layers string `json:"layers,omitempty"`
	// Dirs holds the directories by their paths, which lead through no link.
	Dirs map[string]Dir `json:"dirs"`
}

// Dir is a directory of an image.
type Dir struct {
	Filled   bool `json:"filled,omitempty"`
	Writable bool `json:"writable,omitempty"`
	// Unlisted is set when the entries are not known: they could not be read, or were too many.
	Unlisted bool `json:"unlisted,omitempty"`
	// Files names the regular files, in order.
	Files []string `json:"files,omitempty"`
	// Others holds each link and special file, with the directory that it leads to, or "".
	Others map[string]string `json:"others,omitempty"`
}

// entry is what an image has at a path.
type entry int

const (
	absent entry = iota
	emptyDir
	regularFile
	// occupied is a filled directory, a link, a special file, or a path below a file.
	occupied
	unknown
)

// look also reports whether the image's user may create name.
func (im Image) look(name string) (_ entry, writable bool) {
	at := "/"
	for {
		first, rest, deeper := strings.Cut(strings.TrimPrefix(name, "/"), "/")
		parent := im.Dirs[at]
		dir, isDir := im.Dirs[path.Join(at, first)]
		target, isOther := parent.Others[first]
		_, isFile := slices.BinarySearch(parent.Files, first)
		switch {
		case deeper && isDir:
			at, name = path.Join(at, first), rest
		case deeper && target != "":
			at, name = target, rest
		case isDir && !dir.Filled:
			return emptyDir, parent.Writable
		case isFile && !deeper:
			return regularFile, parent.Writable
		case isDir, isOther, isFile:
			return occupied, parent.Writable && !deeper
		case parent.Unlisted:
			return unknown, parent.Writable
		default:
			return absent, parent.Writable
		}
	}
}
