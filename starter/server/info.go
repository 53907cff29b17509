package server

import (
	"cmp"
	"context"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

const (
	product     = "Stowage"
	homepage    = "https://github.com/stowage-dev/stowage"
	description = "Runs batch tasks on Kubernetes and owns their storage."
)

type serviceInfo struct {
	ID                string          `json:"id"`
	Name              string          `json:"name"`
	Type              serviceType     `json:"type"`
	Description       string          `json:"description"`
	Organization      organization    `json:"organization"`
	DocumentationURL  string          `json:"documentationUrl"`
	Version           string          `json:"version"`
	Storage           []string        `json:"storage"`
	BackendParameters []tes.Parameter `json:"tesResources_backend_parameters"`
}

type serviceType struct {
	Group    string `json:"group"`
	Artifact string `json:"artifact"`
	Version  string `json:"version"`
}

type organization struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// legacyServiceInfo has the only three fields that py-tes 0.4 accepts.
type legacyServiceInfo struct {
	Name    string   `json:"name"`
	Doc     string   `json:"doc"`
	Storage []string `json:"storage"`
}

// tasksServiceInfo serves the path that service-info had before TES 1.0.
func (h *handler) tasksServiceInfo(ctx context.Context, r request) (any, error) {
	if r.legacy {
		return legacyServiceInfo{Name: cmp.Or(r.access.ServiceName, product), Doc: description, Storage: h.storage(r)}, nil
	}
	return h.serviceInfo(ctx, r)
}

func (h *handler) serviceInfo(_ context.Context, r request) (any, error) {
	return serviceInfo{
		ID:                "dev.stowage.tes",
		Name:              cmp.Or(r.access.ServiceName, product),
		Type:              serviceType{Group: "org.ga4gh", Artifact: "tes", Version: "1.1.0"},
		Description:       description,
		Organization:      organization{Name: product, URL: homepage},
		DocumentationURL:  homepage,
		Version:           api.Version,
		Storage:           h.storage(r),
		BackendParameters: tes.Parameters(),
	}, nil
}

// storage lists the locations of the caller's default profile.
func (h *handler) storage(r request) []string {
	if r.checkProfile(r.defaultProfile()) != nil {
		return []string{}
	}
	return append([]string{}, h.options.Storage(r.defaultProfile())...)
}
