package config

import (
	"fmt"
	"net/http"

	"k8s.io/client-go/rest"
)

// doubtRefusals makes a refusal count only if its server is ready. An API server
// that has just started refuses everything until it has read its roles, and that
// must pass for an outage, not for a lack of rights.
func doubtRefusals(cluster *rest.Config) {
	server, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return // No client can be made either, and that error is reported.
	}
	readiness := server.JoinPath("readyz").String()
	cluster.Wrap(func(next http.RoundTripper) http.RoundTripper { return refusalCheck{next: next, readiness: readiness} })
}

type refusalCheck struct {
	next      http.RoundTripper
	readiness string
}

func (c refusalCheck) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusForbidden {
		return response, err
	}
	if err := c.checkReady(request); err != nil {
		_ = response.Body.Close()
		return nil, fmt.Errorf("refused by an API server that is not ready: %w", err)
	}
	return response, nil
}

func (c refusalCheck) checkReady(refused *http.Request) error {
	request, err := http.NewRequestWithContext(refused.Context(), http.MethodGet, c.readiness, nil)
	if err != nil {
		return err
	}
	request.Header = refused.Header.Clone() // For its credentials.
	request.Header.Del("Accept")
	response, err := c.next.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// A proxy that does not pass the path on says nothing against its server.
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound {
		return fmt.Errorf("/readyz answers %s", response.Status)
	}
	return nil
}
