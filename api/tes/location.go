package tes

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Scheme is a kind of long-term storage.
type Scheme string

// The supported schemes.
const (
	SchemeFile  Scheme = "file"
	SchemeS3    Scheme = "s3"
	SchemeHTTP  Scheme = "http"
	SchemeHTTPS Scheme = "https"
	// SchemeSnapshot is for inputs: snapshot://NAME is a private, writable clone of a Snapshot.
	SchemeSnapshot Scheme = "snapshot"
)

// Location is the parsed URL of an input or output.
type Location struct {
	Scheme Scheme
	// Host is the bucket of an S3 URL, the server of an HTTP one, or a snapshot's name.
	Host string
	// Server is the HOST:PORT of an S3 URL that names one before its bucket.
	Server string
	// Path is a clean absolute path for a file, and the object's key for S3.
	Path string
}

// ParseLocation parses a URL. A bare absolute path is a file. File paths and
// S3 keys are taken as written, with no percent-decoding, as TES clients and
// S3 tools write them.
func ParseLocation(raw string) (Location, error) {
	if strings.ContainsRune(raw, 0) || !utf8.ValidString(raw) {
		return Location{}, errors.New("must be UTF-8 text with no NUL byte")
	}
	if strings.HasPrefix(raw, "/") {
		return Location{Scheme: SchemeFile, Path: path.Clean(raw)}, nil
	}
	name, rest, _ := strings.Cut(raw, ":")
	switch scheme := Scheme(strings.ToLower(name)); scheme {
	case SchemeFile:
		return parseFile(rest)
	case SchemeS3:
		return parseS3(rest)
	case SchemeSnapshot:
		if match := snapshotURL.FindStringSubmatch(rest); match != nil {
			return Location{Scheme: scheme, Host: match[1]}, nil
		}
		return Location{}, errors.New("must name a whole snapshot, as in snapshot://genome-v2")
	case SchemeHTTP, SchemeHTTPS:
		parsed, err := url.Parse(raw)
		if err != nil || parsed.Hostname() == "" {
			return Location{}, errors.New("is not a valid HTTP URL")
		}
		return Location{Scheme: scheme, Host: parsed.Host, Path: parsed.Path}, nil
	}
	return Location{}, errors.New("must be an absolute path, or a file://, s3://, http://, https:// or snapshot:// URL")
}

var snapshotURL = regexp.MustCompile(`^//([a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?)/?$`)

// Snapshot returns the name of the snapshot that an input is a clone of, or "".
func (in Input) Snapshot() string {
	if location, err := ParseLocation(in.URL); err == nil && !in.Inline() && location.Scheme == SchemeSnapshot {
		return location.Host
	}
	return ""
}

func parseFile(rest string) (Location, error) {
	if authority, ok := strings.CutPrefix(rest, "//"); ok {
		host, name, _ := strings.Cut(authority, "/")
		if host != "" && host != "localhost" {
			return Location{}, fmt.Errorf("names the host %q; write file:///absolute/path, with three slashes", host)
		}
		rest = "/" + name
	}
	if !strings.HasPrefix(rest, "/") {
		return Location{}, errors.New("must hold an absolute path, as in file:///absolute/path")
	}
	return Location{Scheme: SchemeFile, Path: path.Clean(rest)}, nil
}

var s3Server = regexp.MustCompile(`^([\w.-]+|\[[[:xdigit:]:.]+\]):\d+$`)

func parseS3(rest string) (Location, error) {
	rest, ok := strings.CutPrefix(rest, "//")
	bucket, key, _ := strings.Cut(rest, "/")
	var server string
	if s3Server.MatchString(bucket) {
		server = strings.ToLower(bucket)
		bucket, key, _ = strings.Cut(key, "/")
	}
	if !ok || bucket == "" {
		return Location{}, errors.New("must name a bucket, as in s3://bucket/key")
	}
	if slices.ContainsFunc(strings.Split(key, "/"), func(part string) bool { return part == "." || part == ".." }) {
		return Location{}, errors.New(`must not have "." or ".." as part of its key`)
	}
	return Location{Scheme: SchemeS3, Server: server, Host: bucket, Path: key}, nil
}
