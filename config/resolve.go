package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/viper"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/strict"
)

// process is the part of the configuration that is fixed at the start.
type process struct {
	namespace string
	// layers lie above the ConfigMaps.
	layers []layer
	file   *document
}

// setting is the winning value of a key.
type setting struct{ value, origin string }

// resolution is a Config with the origin of each of its parts.
type resolution struct {
	config   *Config
	settings map[string]setting
	document document
	warnings []string
}

// resolve stacks the layers. Its faults are those that no layer has by itself.
func (p process) resolve(configMaps ...layer) (resolution, fault.List) {
	r := resolution{settings: stack(slices.Concat(configMaps, p.layers))}
	faults := r.chooseDocument(p.file, configMaps)
	r.build(p.namespace)
	faults.Merge(checkTogether(r.config.Settings))
	return r, faults
}

// stack finds the winning value of every key. Viper is not safe for concurrent
// use and cannot forget a key, so each load has its own.
func stack(layers []layer) map[string]setting {
	// No key holds this delimiter, so dotted keys stay flat.
	v := viper.NewWithOptions(viper.KeyDelimiter("/"))
	origins := map[string]string{}
	table := definitions()
	for _, k := range table {
		v.SetDefault(k.name, k.standard)
		origins[k.name] = OriginDefault
	}
	for _, l := range layers {
		for name, value := range l.values {
			v.Set(name, value)
			origins[name] = l.origin
		}
	}
	settings := map[string]setting{}
	for _, k := range table {
		settings[k.name] = setting{value: v.GetString(k.name), origin: origins[k.name]}
	}
	return settings
}

// chooseDocument takes the policy group's document from the highest layer that
// has one. Having none is fine, unless it looks like a slip: tasks would then
// run on the wrong storage, and the server without its authentication.
func (r *resolution) chooseDocument(file *document, configMaps []layer) fault.List {
	group := r.settings[keyPolicyGroup].value
	wanted := group + documentSuffix
	documents := map[string]document{}
	for _, l := range configMaps {
		maps.Copy(documents, l.documents)
	}
	if file != nil {
		r.document = *file
		r.document.key = wanted
		return nil
	}
	chosen, found := documents[wanted]
	if !found {
		chosen = document{Document: storageconfig.Default(), key: wanted, origin: OriginDefault}
	}
	r.document = chosen
	delete(documents, wanted)

	var faults fault.List
	for _, name := range slices.Sorted(maps.Keys(documents)) {
		misspelled := strict.Suggest(strings.TrimSuffix(name, documentSuffix), []string{group}) != ""
		if !found && (misspelled || group != defaultPolicyGroup) {
			faults.Add(fault.Path(name), "is not in use, and there is no %s; rename it, or change %s", wanted, keyPolicyGroup)
		}
		r.warnings = append(r.warnings, fmt.Sprintf("%s in %s is not in use, because %s is %q", name, documents[name].origin, keyPolicyGroup, group))
	}
	return faults
}

// build makes the Config from values that their layers have already checked.
func (r *resolution) build(namespace string) {
	r.config = &Config{Namespace: namespace, Document: r.document.Document}
	for _, k := range keys(&r.config.Settings) {
		_ = k.field.set(r.settings[k.name].value)
	}
	r.config.Archive.PayloadKeysDir = r.config.Temporal.PayloadKeysDir
	if t := &r.config.Temporal; r.settings[keyTemporalTLS].value == auto {
		t.TLS.Enabled = t.TLS != (TemporalTLS{}) || t.APIKeyFile != "" || t.apiKey != ""
	}
}

func checkTogether(s Settings) fault.List {
	var faults fault.List
	if (s.Server.TLSCertFile == "") != (s.Server.TLSKeyFile == "") {
		faults.Add("server.tlsCertFile", "goes with server.tlsKeyFile; set both or neither")
	}
	if (s.Temporal.TLS.CertFile == "") != (s.Temporal.TLS.KeyFile == "") {
		faults.Add("temporal.tls.certFile", "goes with temporal.tls.keyFile; set both or neither")
	}
	return faults
}

// adopt returns what a process that runs on r can take up of next.
func (r resolution) adopt(next resolution) resolution {
	if !r.config.Service.EnableConfigHotRefresh && !next.config.Service.EnableConfigHotRefresh {
		return r
	}
	next.settings = maps.Clone(next.settings)
	for _, k := range definitions() {
		if k.restart && next.settings[k.name].value != r.settings[k.name].value {
			next.settings[k.name] = r.settings[k.name]
		}
	}
	next.build(r.config.Namespace)
	return next
}
