package plan

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/storageconfig"
)

// This file turns the entries of the storage document into the worker's endpoints.

func (p *planner) planEndpoints(t *transfers) {
	for i, s3 := range p.policy.GenericS3 {
		at := fault.Path("GenericS3").Index(i)
		if s3.MountedRead != nil || s3.MountedWrite != nil {
			p.checkMountedBucket(at, i)
		}
		if !s3.Disabled {
			t.add(p.s3Endpoint(at, s3), s3.Buckets())
		}
	}
	for _, gcs := range p.policy.GCS {
		t.add(protocol.Endpoint{Kind: tes.SchemeGCS, URL: "storage.googleapis.com"}, gcs)
	}
	for _, azure := range p.policy.AzureBlob {
		t.add(protocol.Endpoint{Kind: tes.SchemeAzure, URL: azure.Account + ".blob.core.windows.net", Account: azure.Account}, azure.Buckets)
	}
	// A server stands where a bucket would, so the same rules choose among its entries.
	for _, drs := range p.policy.DRS {
		t.add(protocol.Endpoint{Kind: tes.SchemeDRS, URL: drs.Host},
			storageconfig.Buckets{Endpoint: drs.Endpoint, Bucket: strings.ToLower(drs.Host), CredentialsSecret: drs.CredentialsSecret, Anonymous: true})
	}
	for _, ftp := range p.policy.FTP {
		t.add(protocol.Endpoint{Kind: tes.SchemeFTP, URL: "ftp://" + ftp.Host},
			storageconfig.Buckets{Bucket: strings.TrimSuffix(strings.ToLower(ftp.Host), ":21"), Prefixes: ftp.Prefixes, CredentialsSecret: ftp.CredentialsSecret, Anonymous: true})
	}
}

// add completes an endpoint, whose URL is the default, from its entry.
func (t *transfers) add(e protocol.Endpoint, entry storageconfig.Buckets) {
	if entry.Disabled {
		return
	}
	e.URL, e.Bucket, e.ReadOnly, e.Identity = storageconfig.WithScheme(cmp.Or(entry.Endpoint, e.URL)), entry.Bucket, entry.ReadOnly, protocol.IdentityPod
	for _, prefix := range entry.Prefixes {
		e.Prefixes = append(e.Prefixes, strings.Trim(prefix, "/"))
	}
	switch {
	case entry.CredentialsSecret != "":
		e.Identity = protocol.IdentitySecret
	case entry.Anonymous:
		e.Identity = protocol.IdentityAnonymous
	}
	t.Endpoints, t.secrets = append(t.Endpoints, e), append(t.secrets, entry.CredentialsSecret)
}

func (p *planner) s3Endpoint(at fault.Path, s3 storageconfig.GenericS3) protocol.Endpoint {
	endpoint := protocol.Endpoint{URL: protocol.AmazonS3, Region: s3.Region, KMSKeyID: s3.KmsKeyID, AmazonURLs: s3.AmazonURLs}
	if s3.MountedRead != nil {
		endpoint.Read = p.route(at.Field("MountedRead"), *s3.MountedRead, payload.Route{Bucket: s3.Bucket})
	}
	if write := s3.MountedWrite; write != nil {
		if endpoint.Write = p.route(at.Field("MountedWrite"), write.MountedRead, payload.Route{Bucket: s3.Bucket, Write: true}); endpoint.Write != nil {
			endpoint.Write.Timeout = write.Timeout.Duration
		}
	}
	return endpoint
}

// grantEndpoint gives a worker the credentials of an endpoint, and the program that can reach it. Unless it is needed, its Secret may be missing.
func (t transfers) grantEndpoint(d *draft, i int, needed bool) {
	e, main := t.Endpoints[i], d.container()
	if e.Kind == tes.SchemeGCS || e.Kind == tes.SchemeAzure {
		d.program = protocol.CloudProgram
	}
	if t.secrets[i] == "" {
		return
	}
	for _, key := range protocol.SecretKeys[e.Scheme()] {
		main.Env = append(main.Env, corev1.EnvVar{Name: e.Variable(i, key), ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: t.secrets[i]}, Key: string(key), Optional: new(key.Optional() || !needed),
		}}})
	}
}
