package server

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/stowage-dev/stowage/api/tes"
)

// profiles returns those that the caller's tenants may use, with the default first.
func (r request) profiles() (profiles []string) {
	for _, tenant := range r.access.Tenants {
		inGroup := slices.ContainsFunc(tenant.Groups, func(group string) bool { return slices.Contains(r.caller.groups, group) })
		if inGroup || r.caller.user != "" && slices.Contains(tenant.Users, r.caller.user) || r.caller.subject != "" && slices.Contains(tenant.Subjects, r.caller.subject) {
			profiles = append(profiles, tenant.Profiles...)
		}
	}
	return profiles
}

// defaultProfile is "" for a caller who is in no tenant.
func (r request) defaultProfile() string { return cmp.Or(r.profiles()...) }

// checkProfile refuses a profile that is not the caller's. The name "" stands for the document's base policy.
func (r request) checkProfile(name string) error {
	switch allowed := r.profiles(); {
	case len(r.access.Tenants) == 0, r.caller.admin, slices.Contains(allowed, name):
		return nil
	case len(allowed) == 0:
		return problemf(http.StatusForbidden, "%s belongs to no tenant, and so may not run tasks; ask the operator for an entry in Server.Tenants", r.caller.name)
	default:
		return problemf(http.StatusForbidden, "%s may not use the profile %.100q; set backend_parameters.%s to one of %q, or leave it out",
			r.caller.name, name, tes.StorageProfile, allowed)
	}
}

// bindProfile makes a task name a profile that the caller may use.
func (r request) bindProfile(task *tes.Task) error {
	name := cmp.Or(task.Resources.Parameter(tes.StorageProfile), r.defaultProfile())
	if err := r.checkProfile(name); err != nil || len(r.profiles()) == 0 {
		return err
	}
	// Keys match in any case, so another spelling could win over the one that was checked.
	parameters := map[string]string{string(tes.StorageProfile): name}
	maps.DeleteFunc(task.Resources.BackendParameters, func(key, _ string) bool { return strings.EqualFold(key, string(tes.StorageProfile)) })
	maps.Copy(parameters, task.Resources.BackendParameters)
	task.Resources.BackendParameters = parameters
	return nil
}
