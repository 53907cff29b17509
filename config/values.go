package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// auto is the value of a switch that follows from other settings.
const auto = "auto"

// binding reads text into one field. Values stay text until here, because
// viper's own conversions would take "30" for 30 ns and "010" for 8.
type binding struct {
	// kind names the type in the reference.
	kind string
	// set returns an error that completes the sentence "<value> ...".
	set func(string) error
}

func bind[T any](field *T, kind, want string, parse func(string) (T, bool)) binding {
	return binding{kind: kind, set: func(raw string) error {
		value, ok := parse(raw)
		if !ok {
			return errors.New("must be " + want)
		}
		*field = value
		return nil
	}}
}

// except lets one value through unread, which leaves the field at zero.
func except(skipped, kind string, inner binding) binding {
	return binding{kind: kind, set: func(raw string) error {
		if raw == skipped {
			return nil
		}
		return inner.set(raw)
	}}
}

func optional(inner binding) binding { return except("", inner.kind, inner) }

func orAuto(inner binding) binding { return except(auto, inner.kind+" or "+auto, inner) }

func text(field *string) binding {
	return bind(field, "text", "text", func(raw string) (string, bool) { return raw, true })
}

func requiredText(field *string) binding {
	return bind(field, "text", "filled in, or left out", func(raw string) (string, bool) { return raw, raw != "" })
}

func choice(field *string, options ...string) binding {
	listed := strings.Join(options, " or ")
	return bind(field, listed, listed, func(raw string) (string, bool) {
		return strings.ToLower(raw), slices.Contains(options, strings.ToLower(raw))
	})
}

var groupPattern = regexp.MustCompile(`^[A-Za-z0-9][-\w.]*$`)

func groupName(field *string) binding {
	return bind(field, "name", `a name such as "storage", with no .yaml`, func(raw string) (string, bool) {
		return raw, groupPattern.MatchString(raw) && !strings.HasSuffix(raw, documentSuffix)
	})
}

func boolean(field *bool) binding {
	return bind(field, "boolean", "true or false", func(raw string) (bool, bool) {
		value, err := strconv.ParseBool(raw)
		return value, err == nil
	})
}

func count(field *int, least int) binding {
	return bind(field, "integer", fmt.Sprintf("a whole number, at least %d", least), func(raw string) (int, bool) {
		value, err := strconv.Atoi(raw)
		return value, err == nil && value >= least
	})
}

func rate(field *float32) binding {
	return bind(field, "number", "a number above 0", func(raw string) (float32, bool) {
		value, err := strconv.ParseFloat(raw, 32)
		return float32(value), err == nil && value > 0 && !math.IsInf(value, 0)
	})
}

func size(field *int64) binding {
	return bind(field, "size", `a number of bytes above 0, such as "4Mi"`, func(raw string) (int64, bool) {
		value, err := humanize.ParseBytes(raw)
		// The library drops commas, which would make "1,5Mi" fifteen.
		return int64(value), err == nil && value > 0 && value <= math.MaxInt64 && !strings.Contains(raw, ",")
	})
}

func duration(field *time.Duration) binding {
	return bind(field, "duration", `0, or a duration with a unit, such as "30s", "10m" or "24h"`, func(raw string) (time.Duration, bool) {
		value, err := time.ParseDuration(raw)
		return value, err == nil && value >= 0
	})
}

func interval(field *time.Duration) binding {
	return bind(field, "duration", `a duration above 0 with a unit, such as "30s" or "5m"`, func(raw string) (time.Duration, bool) {
		value, err := time.ParseDuration(raw)
		return value, err == nil && value > 0
	})
}

func address(field *string) binding {
	return bind(field, "host:port", `a host and a port, such as "127.0.0.1:8000"`, func(raw string) (string, bool) {
		_, port, splitErr := net.SplitHostPort(raw)
		_, portErr := strconv.ParseUint(port, 10, 16)
		return raw, splitErr == nil && portErr == nil
	})
}

// target also takes gRPC's form for balancing over every address of a name.
func target(field *string) binding {
	plain := address(field)
	return binding{kind: plain.kind, set: func(raw string) error {
		err := plain.set(strings.TrimPrefix(raw, dnsTarget))
		*field = raw
		return err
	}}
}

func webURL(field *string) binding {
	return bind(field, "URL", "an http:// or https:// URL", func(raw string) (string, bool) {
		parsed, err := url.Parse(raw)
		return strings.TrimRight(raw, "/"), err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != ""
	})
}

// The numbers are zap's, which run on to 5 for levels that slog does not have.
var levels = map[string]slog.Level{
	"debug": slog.LevelDebug, "-1": slog.LevelDebug,
	"info": slog.LevelInfo, "0": slog.LevelInfo,
	"warn": slog.LevelWarn, "warning": slog.LevelWarn, "1": slog.LevelWarn,
	"error": slog.LevelError, "2": slog.LevelError, "3": slog.LevelError, "4": slog.LevelError, "5": slog.LevelError,
}

func level(field *slog.Level) binding {
	return bind(field, "level", "debug, info, warn or error, or a number from -1 to 5", func(raw string) (slog.Level, bool) {
		value, known := levels[strings.ToLower(raw)]
		return value, known
	})
}

// list reads items that have commas or spaces between them.
func list[S ~[]T, T any](field *S, kind, want string, parse func(string) (T, bool)) binding {
	return bind(field, kind, want+", with commas between them", func(raw string) (items S, ok bool) {
		for text := range strings.FieldsSeq(strings.ReplaceAll(raw, ",", " ")) {
			item, ok := parse(text)
			if !ok {
				return nil, false
			}
			items = append(items, item)
		}
		return items, true
	})
}

func namespaceName(text string) (string, bool) {
	return text, len(validation.IsDNS1123Label(text)) == 0
}

func namespace(field *string) binding {
	return bind(field, "name", "the name of a namespace", namespaceName)
}

func objectName(field *string) binding {
	return bind(field, "name", "the name of a Kubernetes object", func(raw string) (string, bool) { return raw, len(validation.IsDNS1123Subdomain(raw)) == 0 })
}

func archiveURL(field *string) binding {
	return bind(field, "URL", "like s3://bucket/folder or file:///folder", func(raw string) (string, bool) {
		root, err := tes.ParseLocation(raw)
		return raw, err == nil && root.Server == "" && (root.Scheme == tes.SchemeS3 || root.Scheme == tes.SchemeFile)
	})
}

func namespaces(field *[]string) binding {
	return list(field, "names", "names of namespaces", namespaceName)
}

func selectors(field *[]labels.Set) binding {
	return bind(field, "labels", "sets of labels with semicolons between them, such as role=storage,rack=a;kubernetes.io/hostname=b", func(raw string) (sets []labels.Set, ok bool) {
		for text := range strings.FieldsFuncSeq(raw, func(r rune) bool { return r == ';' }) {
			set, err := labels.ConvertSelectorToLabelsMap(text)
			if err != nil {
				return nil, false
			}
			sets = append(sets, set)
		}
		return sets, true
	})
}

func networks(field *protocol.Networks) binding {
	return list(field, "networks", "ranges, addresses or addresses with ports, such as 10.2.0.0/16 or 10.2.0.5:9000", func(text string) (protocol.Network, bool) {
		network, err := protocol.ParseNetwork(text)
		return network, err == nil
	})
}

// onePattern runs up to a comma that is not escaped, nor inside [] or {}.
var onePattern = regexp.MustCompile(`(\\.|\[[^\]]*\]|\{[^}]*\}|[^,])+`)

func patterns(field *Patterns) binding {
	return binding{kind: "patterns", set: func(raw string) error {
		for _, source := range onePattern.FindAllString(raw, -1) {
			// An empty pattern would match every name.
			if source = strings.TrimSpace(source); source == "" {
				continue
			}
			pattern, err := regexp.Compile(source)
			if err != nil {
				return fmt.Errorf("must be regular expressions with commas between them: %w", err)
			}
			*field = append(*field, pattern)
		}
		return nil
	}}
}
