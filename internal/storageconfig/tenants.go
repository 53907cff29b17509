package storageconfig

import (
	"maps"
	"slices"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/strict"
)

func checkTenants(d Document) (faults fault.List) {
	known := slices.Sorted(maps.Keys(d.Profiles))
	if len(d.Server.Tenants) > 0 && d.Server.HasAuth() && d.Server.TaskAccess == AccessAll {
		faults.Add("Server.TaskAccess", "%s would let each tenant read and cancel the others' tasks; remove it, or remove Server.Tenants", AccessAll)
	}
	for i, tenant := range d.Server.Tenants {
		at := fault.Path("Server.Tenants").Index(i)
		switch byToken := len(tenant.Subjects)+len(tenant.Groups) > 0; {
		case !byToken && len(tenant.Users) == 0:
			faults.Add(at, "needs Users, Subjects or Groups")
		case byToken && d.Server.OidcAuth == nil:
			faults.Add(at, "names subjects or groups, which takes Server.OidcAuth")
		}
		for j, user := range tenant.Users {
			if !slices.ContainsFunc(d.Server.BasicAuth, func(c BasicCredential) bool { return c.User == user }) {
				faults.Add(at.Field("Users").Index(j), "%.100q is not a user of Server.BasicAuth", user)
			}
		}
		if len(tenant.Profiles) == 0 {
			faults.Add(at.Field("Profiles"), "is required; its first entry is the tenant's default")
		}
		for j, profile := range tenant.Profiles {
			if !slices.Contains(known, profile) {
				faults.Add(at.Field("Profiles").Index(j), "%.100q is not one of the configured profiles %q%s", profile, known, strict.Suggest(profile, known))
			}
		}
	}
	return faults
}
