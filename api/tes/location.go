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
	SchemeGCS   Scheme = "gs"
	SchemeAzure Scheme = "az"
	// SchemeFTP and SchemeDRS are for inputs.
	SchemeFTP Scheme = "ftp"
	SchemeDRS Scheme = "drs"
	// SchemeSnapshot is for inputs: snapshot://NAME is a private, writable clone of a Snapshot.
	SchemeSnapshot Scheme = "snapshot"
)

// HasBuckets reports whether the scheme is that of an object store.
func (s Scheme) HasBuckets() bool { return s == SchemeS3 || s == SchemeGCS || s == SchemeAzure }

// Location is the parsed URL of an input or output.
type Location struct {
	Scheme Scheme
	// Host is a bucket or an Azure container, a server, the prefix of a compact DRS identifier, or a snapshot's name.
	Host string
	// Server is the HOST:PORT of a URL that names one before its bucket.
	Server string
	// Account is the storage account of an Azure URL.
	Account string
	// Path is a clean absolute path for a file, an object's key, a path below an FTP user's home, or a DRS ID.
	Path string
}

// ParseLocation parses a URL. A bare absolute path is a file. File paths and
// objects' keys are taken as written, with no percent-decoding, as TES clients and
// the stores' own tools write them.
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
	case SchemeS3, SchemeGCS, SchemeAzure:
		return parseObject(scheme, rest)
	case SchemeFTP:
		return parseFTP(raw)
	case SchemeDRS:
		return parseDRS(rest)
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
	return Location{}, errors.New("must be an absolute path, or a file://, s3://, gs://, az://, http://, https://, ftp://, drs:// or snapshot:// URL")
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

var hostAndPort = regexp.MustCompile(`^([\w.-]+|\[[[:xdigit:]:.]+\]):\d+$`)

var (
	azureContainer = regexp.MustCompile(`^\$?[a-z0-9-]+$`)
	renamedByAzure = regexp.MustCompile(`\\|\.(/|$)`)
)

var errDots = errors.New(`must not have "." or ".." as part of its key`)

func hasDots(key string) bool {
	return slices.ContainsFunc(strings.Split(key, "/"), func(part string) bool { return part == "." || part == ".." })
}

func parseObject(scheme Scheme, rest string) (Location, error) {
	object := Location{Scheme: scheme}
	rest, ok := strings.CutPrefix(rest, "//")
	if first, after, _ := strings.Cut(rest, "/"); hostAndPort.MatchString(first) {
		object.Server, rest = strings.ToLower(first), after
	}
	if scheme == SchemeAzure {
		object.Account, rest, _ = strings.Cut(rest, "/")
	}
	object.Host, object.Path, _ = strings.Cut(rest, "/")
	switch {
	case scheme == SchemeAzure && (!ok || object.Account == "" || !azureContainer.MatchString(object.Host)):
		return Location{}, errors.New("must name an account and a container, as in az://account/container/key")
	case !ok || object.Host == "":
		return Location{}, fmt.Errorf("must name a bucket, as in %s://bucket/key", scheme)
	case hasDots(object.Path), hasDots(object.Host):
		return Location{}, errDots
	case scheme == SchemeAzure && renamedByAzure.MatchString(object.Path):
		return Location{}, errors.New("must have no backslash, and no part that ends in a dot, since Azure would take it for another key")
	}
	return object, nil
}

func parseFTP(raw string) (Location, error) {
	parsed, err := url.Parse(raw)
	switch {
	case err != nil || parsed.Hostname() == "" || strings.ContainsAny(raw, "?#") || strings.ContainsAny(parsed.Path, "\r\n\x00\\"):
		return Location{}, errors.New("must be like ftp://host/path, with any ? or # percent-encoded, and no line break or backslash")
	case hasDots(parsed.Path):
		return Location{}, errDots
	}
	return Location{Scheme: SchemeFTP, Host: strings.TrimSuffix(strings.ToLower(parsed.Host), ":21"), Path: strings.Trim(parsed.Path, "/")}, nil
}

// drsURL matches a host and an ID, or else a compact identifier.
var drsURL = regexp.MustCompile(`^//(?:([\w.-]+(?::\d+)?)/|([\w.-]+):)([^?#]+)$`)

func parseDRS(rest string) (Location, error) {
	if match := drsURL.FindStringSubmatch(rest); match != nil {
		if id, err := url.PathUnescape(match[3]); err == nil && !hasDots(id) {
			return Location{Scheme: SchemeDRS, Host: strings.ToLower(match[1] + match[2]), Path: id}, nil
		}
	}
	return Location{}, errors.New("must be like drs://host/id or drs://prefix:accession")
}
