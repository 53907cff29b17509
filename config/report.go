package config

import (
	"fmt"
	"strings"

	"github.com/stowage-dev/stowage/internal/storageconfig"
)

// Report explains a process's configuration, with its secrets hidden.
type Report struct {
	Namespace string `json:"namespace"`
	// Entries holds every setting, and last the storage document.
	Entries  []Entry                `json:"entries"`
	Document storageconfig.Document `json:"document"`
	// LastError says why a ConfigMap is refused, until it is mended.
	LastError string   `json:"lastError,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

// Entry is the value that a process runs on for one key.
type Entry struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// Source is the name of a ConfigMap, or one of the Origin constants.
	Source string `json:"source"`
	// RestartPending is set when a restart would change the value to PendingValue.
	RestartPending bool   `json:"restartPending"`
	PendingValue   string `json:"pendingValue,omitempty"`
}

// Pending lists the keys that wait for a restart.
func (r Report) Pending() []string {
	var pending []string
	for _, entry := range r.Entries {
		if entry.RestartPending {
			pending = append(pending, entry.Key)
		}
	}
	return pending
}

// Report explains the configuration in force.
func (l *Live) Report() Report { return l.state.Load().report() }

func (s *state) report() Report {
	config := s.running.config
	report := Report{Namespace: config.Namespace, Document: config.Document.Redacted(), Warnings: s.wanted.warnings}
	if s.refused != nil {
		report.LastError = s.refused.Error()
	}
	for _, k := range definitions() {
		running, wanted := s.running.settings[k.name], s.wanted.settings[k.name]
		entry := Entry{Key: k.name, Value: k.show(running.value), Source: running.origin}
		if wanted.value != running.value {
			entry.RestartPending, entry.PendingValue = true, k.show(wanted.value)
		}
		report.Entries = append(report.Entries, entry)
	}
	running, wanted := s.running.document, s.wanted.document
	entry := Entry{Key: running.key, Value: running.summary(), Source: running.origin}
	if wanted.text != running.text {
		entry.RestartPending, entry.PendingValue = true, wanted.summary()
	}
	report.Entries = append(report.Entries, entry)
	return report
}

func (k key) show(value string) string {
	if k.secret && value != "" {
		return storageconfig.Hidden
	}
	return value
}

// summary stands in for the text, which may hold passwords.
func (d document) summary() string {
	if strings.TrimSpace(d.text) == "" {
		return "(empty)"
	}
	return fmt.Sprintf("(%d bytes)", len(d.text))
}
