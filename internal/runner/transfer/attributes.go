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
	// version is that of a cache.File.
	version string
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
	attributes.version = s3Version(header)
	// A duration keeps the nanoseconds that a float would round.
	if since, err := time.ParseDuration(header.Get(mtimeHeader) + "s"); err == nil {
		attributes.ModTime = time.Unix(0, int64(since))
	}
	// s3fs writes a regular file's mode in decimal, which always takes five
	// digits from 32768 up. In octal it has six, or at most four without its type.
	text, base := header.Get(modeHeader), 8
	if len(text) == 5 && !strings.HasPrefix(text, "0") {
		base = 10
	}
	mode, err := strconv.ParseUint(text, base, 32)
	attributes.Executable = err == nil && mode&0o111 != 0
	return attributes
}

func s3Metadata(info fs.FileInfo) map[string]string {
	mode := syscall.S_IFREG | 0o644
	if fileAttributes(info).Executable {
		mode |= 0o111
	}
	return map[string]string{
		mtimeHeader: fmt.Sprintf("%d.%09d", info.ModTime().Unix(), info.ModTime().Nanosecond()),
		modeHeader:  fmt.Sprintf("%#o", mode),
	}
}
