package storageconfig

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/strict"
)

const (
	defaultWriteTimeout = 2 * time.Minute
	// maxProfiles bounds the work of a check, which plans a task under each.
	maxProfiles = 256
)

// written is a Document as its file holds it, with each profile still an overlay.
type written struct {
	Policy
	Profiles map[string]*strict.Node `json:"Profiles"`
	Server   Server                  `json:"Server"`
}

// Default returns the document of an installation that has none.
func Default() Document {
	return Document{
		Policy: Policy{
			Worker: Worker{
				WorkDir: "/var/lib/stowage/work", LogTailSize: 10000, MaxParallelTransfers: 16,
				TransferRetryWindow: metav1.Duration{Duration: protocol.DefaultRetryWindow},
			},
			HTTPStorage: HTTPStorage{Timeout: metav1.Duration{Duration: time.Minute}},
		},
		Server: Server{ServiceName: "Stowage", TaskAccess: AccessAll},
	}
}

// Parse reads a document and checks its shape. Empty input is Default. An error
// is a fault.List, and comes with all that could be read, for further checks.
func Parse(data []byte) (Document, error) {
	defaults := Default()
	root, err := strict.Parse(data)
	if errors.Is(err, strict.ErrEmpty) {
		return defaults, nil
	} else if err != nil {
		return defaults, fault.List{{Message: err.Error()}}
	}

	file := written{Policy: defaults.Policy}
	unread := strict.DecodeNode(root, &file, dialect()...)
	file.fillBlanks(defaults.Policy)
	file.Server.ServiceName = cmp.Or(file.Server.ServiceName, defaults.Server.ServiceName)
	if file.Server.HasAuth() {
		defaults.Server.TaskAccess = AccessOwnerOrAdmin
	}
	file.Server.TaskAccess = cmp.Or(file.Server.TaskAccess, defaults.Server.TaskAccess)

	document := Document{Policy: file.Policy, Server: file.Server}
	invalid := checkPolicy(document.Policy)
	invalid.Merge(checkServer(document.Server))
	if len(file.Profiles) > maxProfiles {
		invalid.Add("Profiles", "holds %d profiles, and the limit is %d", len(file.Profiles), maxProfiles)
		clear(file.Profiles)
	}
	for _, name := range slices.Sorted(maps.Keys(file.Profiles)) {
		at := fault.Path("Profiles").Field(name)
		profile := document.Policy
		unread.Merge(strict.DecodeNode(file.Profiles[name], &profile, append(dialect(), strict.At(at))...))
		profile.fillBlanks(document.Policy)
		invalid.Merge(checkProfile(name, profile, document.Policy))
		if document.Profiles == nil {
			document.Profiles = map[string]Policy{}
		}
		document.Profiles[name] = profile
	}
	invalid.Merge(checkTenants(document))
	return document, strict.Combine(unread, invalid).Err()
}

// fillBlanks treats an empty value as absent where it could mean nothing else.
func (p *Policy) fillBlanks(base Policy) {
	p.Worker.WorkDir = cmp.Or(p.Worker.WorkDir, base.Worker.WorkDir)
	p.Worker.MaxParallelTransfers = cmp.Or(p.Worker.MaxParallelTransfers, base.Worker.MaxParallelTransfers)
	p.Worker.TransferRetryWindow = cmp.Or(p.Worker.TransferRetryWindow, base.Worker.TransferRetryWindow)
	p.HTTPStorage.Timeout = cmp.Or(p.HTTPStorage.Timeout, base.HTTPStorage.Timeout)
	p.Kubernetes.Namespace = cmp.Or(p.Kubernetes.Namespace, base.Kubernetes.Namespace)
	p.Kubernetes.JobsNamespace = cmp.Or(p.Kubernetes.JobsNamespace, base.Kubernetes.JobsNamespace)
	for _, service := range p.GenericS3 {
		if write := service.MountedWrite; write != nil {
			write.Timeout.Duration = cmp.Or(write.Timeout.Duration, defaultWriteTimeout)
		}
	}
}

// Select returns the policy of a profile. The empty name selects the base.
func (d Document) Select(profile string) (Policy, bool) {
	if profile == "" {
		return d.Policy, true
	}
	selected, found := d.Profiles[profile]
	return selected, found
}

// Hidden stands in for a secret that is not shown.
const Hidden = "(hidden)"

// Redacted returns a copy of the document that is safe to show.
func (d Document) Redacted() Document {
	d.Server.BasicAuth = slices.Clone(d.Server.BasicAuth)
	for i, user := range d.Server.BasicAuth {
		if user.Password != "" {
			d.Server.BasicAuth[i].Password = Hidden
		}
	}
	return d
}
