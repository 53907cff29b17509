package server

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/standin"
)

func TestACallerGetsOnlyTheProfilesOfTheirTenants(t *testing.T) {
	f := newFixture(t, Options{Storage: func(profile string) []string { return []string{"s3://" + profile} }})
	i := newIssuer(t, "")
	f.configure(storageconfig.Server{BasicAuth: users, OidcAuth: i.settings(), Tenants: []storageconfig.Tenant{
		{Users: []string{"alice"}, Groups: []string{"wet lab"}, Profiles: []string{"lab", "gpu"}},
		{Subjects: []string{"bob"}, Profiles: []string{"clinic"}},
	}})
	alice := f.as("alice", "a")
	const refused = "refused"
	for name, c := range map[string]struct {
		user             fixture
		parameters, want string
	}{
		"the default":                      {alice, ``, "lab"},
		"another of their own":             {alice, `"storage_profile": "gpu"`, "gpu"},
		"a blank in another spelling":      {alice, `"STORAGE_PROFILE": ""`, "lab"},
		"two spellings":                    {alice, `"STORAGE_PROFILE": "gpu", "storage_profile": "clinic"`, "gpu"},
		"another tenant's":                 {alice, `"Storage_Profile": "clinic"`, refused},
		"by a group":                       {f.bearing(i, claims{"groups": []string{"staff", "wet lab"}}), ``, "lab"},
		"by a group that is not in a list": {f.bearing(i, claims{"groups": "wet lab"}), ``, "lab"},
		"in two tenants":                   {f.bearing(i, claims{"sub": "bob", "groups": "wet lab"}), `"storage_profile": "clinic"`, "clinic"},
		"a subject with a user's name":     {f.bearing(i, nil), ``, refused},
		"a user with a subject's name":     {f.as("bob", "b"), ``, refused},
		"an admin":                         {f.as("root", "r"), `"storage_profile": "clinic"`, "clinic"},
		"an admin's default":               {f.as("root", "r"), ``, ""},
	} {
		body := `{"resources": {"backend_parameters": {` + c.parameters + `}}, ` + hello[1:]
		if c.want == refused {
			assert.Equal(t, http.StatusForbidden, c.user.post("/tasks", body).status, name)
		} else {
			assert.Equal(t, c.want, c.user.task("/tasks/"+c.user.create(body)+"?view=FULL").Resources.Parameter(tes.StorageProfile), name)
		}
	}
	assert.Contains(t, alice.get("/service-info").body, `["s3://lab"]`)
	assert.NotContains(t, f.as("bob", "b").get("/service-info").body, "s3:")
}

func TestOnesOwnTaskOpensNoOtherPodsOutput(t *testing.T) {
	f := newFixture(t, Options{})
	f.configure(storageconfig.Server{BasicAuth: users, TaskAccess: storageconfig.AccessOwner})
	alice, bob := f.as("alice", "a"), f.as("bob", "b")
	hers, his := alice.create(hello), bob.create(hello)
	container := api.Container{Namespace: "batch", Pod: hers + "-abcde", Name: "executor-0"}
	standin.SetOutput(container, "private", "")
	standin.Connect(t, standin.Served).SetStatus(t, api.TaskID(hers), api.Status{State: tes.Running, Live: &container})
	request := strings.ReplaceAll(`{"runs": {"ID-abcde/0": {}}, "current": "ID-abcde/0"}`, "ID", hers)

	assert.Contains(t, alice.post("/stowage/v1/tasks/"+hers+"/output", "{}").body, "chunks")
	assert.NotContains(t, bob.post("/stowage/v1/tasks/"+his+"/output", request).body, "chunks")
	assert.Equal(t, http.StatusNotFound, bob.post("/stowage/v1/tasks/"+hers+"/output", request).status)
}
