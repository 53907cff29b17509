package transfer

import (
	"fmt"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// These hold an object's attributes, as rclone writes them.
const (
	mtimeHeader = "X-Amz-Meta-Mtime"
	modeHeader  = "X-Amz-Meta-Mode"
)

// Attributes are what a copy keeps of its source, besides the content.
type Attributes struct {
	Executable bool
	// ModTime is zero when it is unknown.
	ModTime time.Time
	// Version differs whenever the source's content or these attributes do. It is empty if nothing would show a change.
	Version string
}

func fileAttributes(info fs.FileInfo) Attributes {
	return Attributes{Executable: info.Mode()&0o111 != 0, ModTime: info.ModTime()}
}

func httpAttributes(header http.Header) Attributes {
	modified, _ := http.ParseTime(header.Get("Last-Modified"))
	return Attributes{ModTime: modified}
}

func s3Attributes(header http.Header) Attributes {
	attributes := httpAttributes(header)
	attributes.Version = s3Version(header)
	// A duration keeps the nanoseconds that a float would round.
	if since, err := time.ParseDuration(header.Get(mtimeHeader) + "s"); err == nil {
		attributes.ModTime = time.Unix(0, int64(since))
	}
	attributes.Executable = executable(header.Get(modeHeader))
	return attributes
}

func s3Version(header http.Header) string {
	if header.Get("ETag") == "" {
		return ""
	}
	return fmt.Sprintf("%q", []string{header.Get("ETag"), header.Get("Last-Modified"), header.Get("X-Amz-Version-Id")})
}

func executable(text string) bool {
	// s3fs writes a regular file's mode in decimal, which always takes five
	// digits from 32768 up. In octal it has six, or at most four without its type.
	base := 8
	if len(text) == 5 && !strings.HasPrefix(text, "0") {
		base = 10
	}
	mode, err := strconv.ParseUint(text, base, 32)
	return err == nil && mode&0o111 != 0
}

func (a Attributes) mode() string {
	mode := syscall.S_IFREG | 0o644
	if a.Executable {
		mode |= 0o111
	}
	return fmt.Sprintf("%#o", mode)
}

func s3Metadata(a Attributes) map[string]string {
	if a.ModTime.IsZero() {
		return map[string]string{}
	}
	return map[string]string{mtimeHeader: fmt.Sprintf("%d.%09d", a.ModTime.Unix(), a.ModTime.Nanosecond()), modeHeader: a.mode()}
}

// Metadata returns the attributes as a store other than S3 keeps them. rclone writes the time in the same way.
func (a Attributes) Metadata() map[string]string {
	if a.ModTime.IsZero() {
		return map[string]string{}
	}
	return map[string]string{"mtime": a.ModTime.UTC().Format(time.RFC3339Nano), "mode": a.mode()}
}

// FromMetadata reverses Metadata. An object that has none is as old as its last change.
func FromMetadata(metadata map[string]string, changed time.Time, version string) Attributes {
	if written, err := time.Parse(time.RFC3339Nano, metadata["mtime"]); err == nil {
		changed = written
	}
	return Attributes{Executable: executable(metadata["mode"]), ModTime: changed, Version: version}
}
