package storageconfig

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/strict"
)

var profileName = regexp.MustCompile(`^[A-Za-z0-9][-\w.]{0,62}$`)

type checker struct{ fault.List }

func checkPolicy(p Policy) fault.List {
	var c checker
	c.notNegative("Worker.LogTailSize", int64(p.Worker.LogTailSize))
	if p.Worker.LogTailSize > protocol.MaxTailBytes {
		c.Add("Worker.LogTailSize", "must be at most %d; to keep a whole stream, redirect it to an output", protocol.MaxTailBytes)
	}
	c.notNegative("Worker.MaxParallelTransfers", int64(p.Worker.MaxParallelTransfers))
	c.notNegative("Worker.TransferRetryWindow", int64(p.Worker.TransferRetryWindow.Duration))
	c.notNegative("HTTPStorage.Timeout", int64(p.HTTPStorage.Timeout.Duration))
	oneOf(&c, "Kubernetes.Layout", p.Kubernetes.Layout, LayoutJobs, LayoutPod)
	c.placement(p.Kubernetes)
	defaults, limits := p.Kubernetes.Resources.Defaults, p.Kubernetes.Resources.Limits
	c.amount("Cpus", defaults.Cpus, limits.Cpus)
	c.amount("RamGb", defaults.RAMGb, limits.RAMGb)
	c.amount("DiskGb", defaults.DiskGb, limits.DiskGb)
	c.notNegative("Kubernetes.Resources.Defaults.Timeout", int64(defaults.Timeout.Duration))
	c.notNegative("Kubernetes.Resources.Limits.Timeout", int64(limits.Timeout.Duration))
	if limits.Timeout.Duration > 0 && defaults.Timeout.Duration > limits.Timeout.Duration {
		c.Add("Kubernetes.Resources.Defaults.Timeout", "%s is above the limit of %s; lower it, or raise Kubernetes.Resources.Limits.Timeout",
			defaults.Timeout.Duration, limits.Timeout.Duration)
	}
	c.cache(p.Cache)
	c.stores(p)
	return c.List
}

// checkProfile leaves out the faults that the profile only inherits.
func checkProfile(name string, profile, base Policy) fault.List {
	var c checker
	at := fault.Path("Profiles").Field(name)
	if !profileName.MatchString(name) {
		c.Add("Profiles", "the name %.100q must be 1 to 63 letters, digits, hyphens, underscores and dots", name)
	}
	if profile.Kubernetes.Namespace != base.Kubernetes.Namespace {
		c.Add(at.Field("Kubernetes.Namespace"), "cannot be changed by a profile, because it is Stowage's own; set JobsNamespace instead")
	}
	ofBase := checkPolicy(base)
	for _, f := range checkPolicy(profile) {
		if !slices.Contains(ofBase, f) {
			c.Add(at.Field(string(f.Path)), "%s", f.Message)
		}
	}
	return c.List
}

func (c *checker) placement(k Kubernetes) {
	c.tolerations("Kubernetes.Tolerations", k.Tolerations)
	c.tolerations("Kubernetes.Preemptible.Tolerations", k.Preemptible.Tolerations)
	c.tolerations("Kubernetes.NotPreemptible.Tolerations", k.NotPreemptible.Tolerations)
	for _, name := range slices.Sorted(maps.Keys(k.Zones)) {
		if len(k.Zones[name]) == 0 {
			c.Add(fault.Path("Kubernetes.Zones").Field(name), "must hold the labels of the zone's nodes, such as {%s: %s}", corev1.LabelTopologyZone, name)
		}
	}
	c.names("Kubernetes.ImagePullSecrets", k.ImagePullSecrets, "Kubernetes Secret")
	c.names("Kubernetes.Queues", k.Queues, "LocalQueue")
	c.names("Kubernetes.Priorities", k.Priorities, "WorkloadPriorityClass")
}

func (c *checker) cache(cache Cache) {
	c.name("Cache.Claim", cache.Claim, "PersistentVolumeClaim")
	c.name("Cache.StorageClass", cache.StorageClass, "StorageClass")
	if (cache.Claim != "" || !cache.MaxSize.IsZero()) && cache.MaxSize.Cmp(resource.MustParse("1Mi")) < 0 {
		c.Add("Cache.MaxSize", `is required with Cache.Claim, and must be at least 1Mi; give it a unit, as in "500Gi"`)
	}
}

// name allows the empty name too.
func (c *checker) name(at fault.Path, name, kind string) {
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		c.Add(at, "must be the name of a %s", kind)
	}
}

func (c *checker) names(at fault.Path, names []string, kind string) {
	for i, name := range names {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			c.Add(at.Index(i), "must be the name of a %s", kind)
		}
	}
}

func (c *checker) tolerations(at fault.Path, tolerations []corev1.Toleration) {
	for i, toleration := range tolerations {
		oneOf(c, at.Index(i).Field("effect"), toleration.Effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
		oneOf(c, at.Index(i).Field("operator"), toleration.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt)
	}
}

func (c *checker) notNegative(at fault.Path, number int64) {
	if number < 0 {
		c.Add(at, "must not be negative")
	}
}

// oneOf allows the empty value too.
func oneOf[T ~string](c *checker, at fault.Path, value T, allowed ...T) {
	if value == "" || slices.Contains(allowed, value) {
		return
	}
	names := make([]string, len(allowed))
	for i, name := range allowed {
		names[i] = string(name)
	}
	c.Add(at, "%.100q must be one of %s%s", value, strings.Join(names, ", "), strict.Suggest(string(value), names))
}

func (c *checker) amount(name string, standard, limit resource.Quantity) {
	atDefault, atLimit := fault.Path("Kubernetes.Resources.Defaults").Field(name), fault.Path("Kubernetes.Resources.Limits").Field(name)
	c.notNegative(atDefault, int64(standard.Sign()))
	c.notNegative(atLimit, int64(limit.Sign()))
	if limit.Sign() > 0 && standard.Cmp(limit) > 0 {
		c.Add(atDefault, "%s is above the limit of %s; lower it, or raise %s", &standard, &limit, atLimit)
	}
}

func parseWebURL(raw string) (*url.URL, bool) {
	parsed, err := url.Parse(raw)
	return parsed, err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Hostname() != "" && parsed.User == nil
}

func checkServer(s Server) fault.List {
	var c checker
	oneOf(&c, "Server.TaskAccess", s.TaskAccess, AccessAll, AccessOwner, AccessOwnerOrAdmin)
	if (s.TaskAccess == AccessOwner || s.TaskAccess == AccessOwnerOrAdmin) && !s.HasAuth() {
		c.Add("Server.TaskAccess", "%s needs to know who is calling; add Server.BasicAuth or Server.OidcAuth", s.TaskAccess)
	}
	seen := map[string]bool{}
	for i, credential := range s.BasicAuth {
		at := fault.Path("Server.BasicAuth").Index(i)
		switch {
		case credential.User == "":
			c.Add(at.Field("User"), "is required")
		case strings.Contains(credential.User, ":"):
			c.Add(at.Field("User"), `must not contain ":", which Basic authentication cannot carry`)
		case seen[credential.User]:
			c.Add(at.Field("User"), "%q is listed twice; keep only one", credential.User)
		}
		seen[credential.User] = true
		if (credential.Password == "") == (credential.PasswordFile == "") {
			c.Add(at, "needs exactly one of Password and PasswordFile")
		}
	}
	if s.OidcAuth != nil {
		if _, ok := parseWebURL(s.OidcAuth.ServiceConfigURL); !ok {
			c.Add("Server.OidcAuth.ServiceConfigURL", "must be the http(s) URL of the issuer, or of its discovery document")
		}
		if s.OidcAuth.RequireAudience == "" {
			c.Add("Server.OidcAuth.RequireAudience", "is required, or a token made for any other service would be accepted")
		}
	}
	return c.List
}
