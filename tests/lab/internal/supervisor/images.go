package supervisor

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/stowage-dev/stowage/deploy/image"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

func loadTestImages(ctx context.Context) error {
	busybox, err := busyboxImage(ctx)
	if err != nil {
		return err
	}
	if err := loadImage(ctx, layout.BusyboxImage, busybox); err != nil {
		return err
	}
	return loadImage(ctx, layout.UserImage, userImage(busybox))
}

// busyboxImage describes an image made of the host's static busybox.
func busyboxImage(ctx context.Context) (image.Spec, error) {
	source, err := exec.LookPath("busybox")
	if err != nil {
		return image.Spec{}, err
	}
	const busybox = "/bin/busybox"
	program, err := image.Program(busybox, source)
	if err != nil {
		return image.Spec{}, err
	}
	applets, err := exec.CommandContext(ctx, source, "--list").Output()
	if err != nil {
		return image.Spec{}, fmt.Errorf("list busybox's applets: %w", err)
	}

	entries := []image.Entry{
		program,
		symlink("/usr/bin/env", busybox),
		image.File("/etc/passwd", 0o644, []byte("root:x:0:0::/root:/bin/sh\n")),
		image.File("/etc/group", 0o644, []byte("root:x:0:\n")),
		image.Dir("/root", 0o700),
		image.Dir("/tmp", 0o1777),
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, symlink("/bin/"+applet, busybox))
		}
	}
	// This is also every Pod's sandbox image, so by default it has to wait.
	return image.Spec{Entries: entries, Cmd: []string{"/bin/sleep", "2147483647"}}, nil
}

// userImage adds what makes an application's image awkward for a task runner:
// a user other than root, and a folder that is not empty.
func userImage(busybox image.Spec) image.Spec {
	const user = 1000
	return image.Spec{
		Entries: append(slices.Clone(busybox.Entries),
			ownedBy(user, image.Dir("/app", 0o755)),
			ownedBy(user, image.File("/app/shipped.txt", 0o644, []byte("shipped\n"))),
		),
		Cmd:  busybox.Cmd,
		User: fmt.Sprint(user),
	}
}

func loadImage(ctx context.Context, tag string, spec image.Spec) error {
	var archive bytes.Buffer
	if err := spec.Write(&archive, tag); err != nil {
		return err
	}
	load := ctr(ctx, "images", "import", "-")
	load.Stdin = &archive
	if output, err := load.CombinedOutput(); err != nil {
		return fmt.Errorf("load the image %s: %w: %s", tag, err, output)
	}
	return nil
}

func symlink(name, target string) image.Entry {
	return image.Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Mode: 0o777, Linkname: target}}
}

// ownedBy returns the entry with id as its user and its group.
func ownedBy(id int, entry image.Entry) image.Entry {
	entry.Header.Uid, entry.Header.Gid = id, id
	return entry
}
