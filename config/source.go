package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/strict"
)

// Source is the command line's part of the configuration.
type Source struct {
	// File holds a storage document that takes the place of the ConfigMaps'.
	// It is read once, and "-" is standard input.
	File string
	// Set holds settings, each as key=value.
	Set []string
}

// BindFlags declares --config and --set.
func (s *Source) BindFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.File, "config", "", "read the storage document from `FILE` instead of the ConfigMaps")
	flags.StringArrayVar(&s.Set, "set", nil, "override a setting with `KEY=VALUE`; may be repeated")
}

// Offline loads the configuration from every layer but the ConfigMaps.
func Offline(source Source) (*Config, error) {
	live, err := Detached(source)
	if err != nil {
		return nil, err
	}
	return live.Current(), nil
}

// Detached is Offline for a caller that wants a Live. It never changes.
func Detached(source Source) (*Live, error) {
	base, err := source.load()
	if err != nil {
		return nil, err
	}
	resolved, faults := base.resolve()
	if err := invalid("the configuration", faults.Err()); err != nil {
		return nil, err
	}
	live := &Live{process: base, cluster: &rest.Config{}}
	live.begin(resolved, nil)
	return live, nil
}

// load reads the layers that cannot change while the process runs.
func (s Source) load() (process, error) {
	p := process{namespace: findNamespace()}
	environment, flags := readEnvironment(), s.readSettings()
	p.layers = []layer{environment, flags}
	var fileErr error
	p.file, fileErr = s.readFile(p.namespace)
	return p, errors.Join(
		invalid("the environment", environment.faults.Err()),
		invalid("--set", flags.faults.Err()),
		fileErr,
	)
}

func readEnvironment() layer {
	l := newLayer(OriginEnvironment)
	for _, k := range definitions() {
		if i := slices.IndexFunc(k.env, func(name string) bool { return os.Getenv(name) != "" }); i >= 0 {
			l.set(fault.Path(k.env[i]), k.name, os.Getenv(k.env[i]))
		}
	}
	return l
}

func (s Source) readSettings() layer {
	l := newLayer(OriginCommandLine)
	for _, assignment := range s.Set {
		name, value, found := strings.Cut(assignment, "=")
		switch name = strings.TrimSpace(name); {
		case !found:
			l.faults.Add(fault.Path(name), "has no value; write key=value")
		case strings.HasSuffix(name, documentSuffix):
			l.faults.Add(fault.Path(name), "is a document; pass it with --config FILE")
		default:
			l.set(fault.Path(name), name, value)
		}
	}
	return l
}

func (s Source) readFile(namespace string) (*document, error) {
	if s.File == "" {
		return nil, nil
	}
	file := os.Stdin
	if s.File != "-" {
		var err error
		if file, err = os.Open(s.File); err != nil {
			return nil, fmt.Errorf("--config: %w", err)
		}
		defer file.Close()
	}
	data, err := io.ReadAll(io.LimitReader(file, strict.MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	parsed, faults := readDocument(data, namespace)
	return &document{Document: parsed, origin: OriginCommandLine, text: string(data)}, invalid(s.File, faults.Err())
}
