package zfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// BookmarkPrefix starts the name of each bookmark that Stowage makes. A rollback destroys no other.
const BookmarkPrefix = "stowage-"

// Bookmark is where an earlier snapshot was. A stream can start from it, and it keeps no data.
type Bookmark struct {
	// Name is what follows the "#".
	Name string
	GUID uint64
}

// Bookmarks returns a snapshot's GUID, and those of its volume's bookmarks that are older and whose names have a prefix, oldest first.
func (p *Pool) Bookmarks(ctx context.Context, snapshot Ref, prefix string) (guid uint64, older []Bookmark, _ error) {
	if err := snapshot.validateSnapshot(); err != nil {
		return 0, nil, err
	}
	volume := p.path(Ref{Volume: snapshot.Volume})
	output, err := run(ctx, nil, "zfs", "list", "-Hp", "-t", "snapshot,bookmark", "-o", "name,guid", "-s", "createtxg", "-d1", volume)
	if err != nil {
		return 0, nil, err
	}
	for row := range rows(output, 2) {
		if guid, err = strconv.ParseUint(row[1], 10, 64); err != nil {
			return 0, nil, fmt.Errorf("read the GUID of %s: %w", row[0], err)
		}
		if name, isBookmark := strings.CutPrefix(row[0], volume+"#"); isBookmark && strings.HasPrefix(name, prefix) {
			older = append(older, Bookmark{Name: name, GUID: guid})
		} else if row[0] == p.path(snapshot) {
			// The snapshot's own bookmark may be listed before it.
			return guid, slices.DeleteFunc(older, func(b Bookmark) bool { return b.GUID == guid }), nil
		}
	}
	return 0, nil, fmt.Errorf("%s: %w", p.path(snapshot), ErrNotFound)
}

// MoveBookmark gives a snapshot the bookmark prefix+name, and destroys the older bookmarks that have the prefix.
func (p *Pool) MoveBookmark(ctx context.Context, snapshot Ref, prefix, name string) error {
	if err := validateName(prefix + name); err != nil {
		return err
	}
	_, older, err := p.Bookmarks(ctx, snapshot, prefix)
	if err != nil {
		return err
	}
	volume := p.path(Ref{Volume: snapshot.Volume})
	if err := change(ctx, nil, "bookmark", p.path(snapshot), volume+"#"+prefix+name); ignore(errExists, err) != nil {
		return err
	}
	for _, bookmark := range older {
		err = errors.Join(err, change(ctx, nil, "destroy", volume+"#"+bookmark.Name))
	}
	return err
}

// Send gives use the stream of a snapshot that is the caller's: whole, or from the bookmark of that name.
// The stream has no properties, and needs no origin. It was whole only if Send returns nil.
func (p *Pool) Send(ctx context.Context, snapshot Ref, bookmark string, raw bool, use func(io.Reader) error) error {
	if _, err := p.Get(ctx, snapshot); err != nil {
		return err
	}
	args := sendCommand(raw)
	if bookmark != "" {
		args = append(args, "-i", p.path(Ref{Volume: snapshot.Volume})+"#"+bookmark)
	}
	return pipe(ctx, func(stream io.ReadWriter) error { return use(stream) }, append(args, p.path(snapshot))...)
}

func sendCommand(raw bool) []string {
	if raw {
		return []string{"send", "--raw"}
	}
	// Embedded blocks are left out, since an encrypted pool could not receive them.
	return []string{"send", "--large-block", "--compressed"}
}
