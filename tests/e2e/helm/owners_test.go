package helm_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// The first GUID is the largest there is, and a float64 would round the second.
const twoOwners = `
storageOwners:
  - name: alpha
    nodeSelector: {rack: "1", role: storage}
    tolerations: [{key: storage, operator: Exists}]
    authoritativePoolGUIDs: ["18446744073709551615"]
    poolMountRoot: /srv/tank
    nfs: {host: nas-a.example, allowedNetworks: [10.0.0.0/16]}
    nvme: {host: 10.0.0.5}
    networkDomain: east
    reachableFrom: [east, north]
    overcommitRatio: 1.5
  - name: beta
    authoritativePoolGUIDs: ["9007199254740993"]
    nvme: {host: 10.0.0.6}
    networkDomain: west
`

const legacyOwner = `
storageNode: {name: solo, authoritativePoolGUIDs: ["7"], nvme: {host: 10.0.0.7}, networkDomain: east}
`

// withBeta returns the flags that change the second owner. Each change is field=JSON.
func withBeta(changes ...string) (flags []string) {
	for _, change := range changes {
		flags = append(flags, "--set-json", "storageOwners[1]."+change)
	}
	return flags
}

func decode[T any](t *testing.T, manifests map[string]string, name string) (object T) {
	t.Helper()
	require.Contains(t, slices.Collect(maps.Keys(manifests)), name)
	require.NoError(t, yaml.UnmarshalStrict([]byte(manifests[name]), &object))
	return object
}

// named returns the names of the manifests that contain text.
func named(manifests map[string]string, text string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(manifests)), func(name string) bool { return !strings.Contains(name, text) })
}

func TestEachOwnerGetsARecordThatOutlivesTheReleaseAndOneAgentOnItsHost(t *testing.T) {
	manifests := render(t, twoOwners+"nodeSelector: {role: services}")

	alpha := decode[v1alpha1.StorageNode](t, manifests, "StorageNode/alpha")
	assert.Equal(t, v1alpha1.StorageNodeSpec{
		AuthoritativePoolGUIDs: []string{"18446744073709551615"},
		NetworkDomain:          "east",
		ReachableFrom:          []v1alpha1.Domain{"east", "north"},
		PoolMountRoot:          "/srv/tank",
		NFS:                    &v1alpha1.NFSEndpoint{Host: "nas-a.example", Port: 2049, AllowedNetworks: []string{"10.0.0.0/16"}},
		NVMe:                   &v1alpha1.NVMeEndpoint{Host: "10.0.0.5", Port: 4420},
		OvercommitRatio:        new(resource.MustParse("1.5")),
	}, alpha.Spec)
	assert.Equal(t, "keep", alpha.Annotations["helm.sh/resource-policy"])
	assert.Equal(t, []string{"9007199254740993"}, decode[v1alpha1.StorageNode](t, manifests, "StorageNode/beta").Spec.AuthoritativePoolGUIDs)

	agent := decode[appsv1.Deployment](t, manifests, "Deployment/stowage-storage-alpha").Spec
	assert.EqualValues(t, 1, *agent.Replicas)
	assert.Equal(t, appsv1.RecreateDeploymentStrategyType, agent.Strategy.Type)
	assert.Equal(t, map[string]string{"rack": "1", "role": "storage"}, agent.Template.Spec.NodeSelector)
	assert.Equal(t, []corev1.Toleration{{Key: "storage", Operator: corev1.TolerationOpExists}}, agent.Template.Spec.Tolerations)
	assert.Contains(t, agent.Template.Spec.Containers[0].Args, "--owner=alpha")
	assert.Equal(t, []corev1.PodDNSConfigOption{{Name: "no-reload"}}, agent.Template.Spec.DNSConfig.Options)
	assert.Equal(t, map[string]string{corev1.LabelHostname: "beta"},
		decode[appsv1.Deployment](t, manifests, "Deployment/stowage-storage-beta").Spec.Template.Spec.NodeSelector)
	assert.Equal(t, map[string]string{"volumes.enabled": "true", "volumes.keyNamespace": "lab-keys", "volumes.formerKeyNamespaces": "lab"},
		renderDefaults(t, twoOwners+"tasks: {namespace: lab}"))
}

func TestAGUIDFromTheCommandLineKeepsEveryDigit(t *testing.T) {
	for _, guid := range []string{"9007199254740993", "18446744073709551614"} {
		manifests := render(t, twoOwners, "--set", "storageOwners[1].authoritativePoolGUIDs[0]="+guid)
		assert.Equal(t, []string{guid}, decode[v1alpha1.StorageNode](t, manifests, "StorageNode/beta").Spec.AuthoritativePoolGUIDs)
	}
}

func TestTheLegacyOwnerServesOnlyWhileTheListIsEmpty(t *testing.T) {
	assert.Equal(t, []string{"StorageNode/solo"}, named(render(t, legacyOwner), "StorageNode/"))
	assert.Equal(t, []string{"StorageNode/alpha", "StorageNode/beta"}, named(render(t, legacyOwner+twoOwners), "StorageNode/"))
	assert.Empty(t, named(render(t, legacyOwner+"storageOwners: [{name: later, enabled: false}]"), "StorageNode/"))
}

func TestADisabledOwnerHasNoAgentAndIsNoObstacle(t *testing.T) {
	manifests := render(t, twoOwners, withBeta("enabled=false", `authoritativePoolGUIDs=["1", "2"]`, `nvme.host="10.0.0.5"`)...)
	assert.Empty(t, named(manifests, "beta"))
	assert.Contains(t, manifests, "Deployment/stowage-storage-alpha")

	// Volumes that are mounted must still be unmounted, and their claims kept waiting.
	assert.Contains(t, render(t, "storageOwners: [{name: last, enabled: false}]"), "DaemonSet/stowage-node")
}

func TestOwnersThatCannotWorkTogetherAreRefused(t *testing.T) {
	const pools = `authoritativePoolGUIDs=["1", "2"]`
	noStockNFS := []string{"--set", "storageClasses.stowage-nfs.enabled=false"}
	for says, flags := range map[string][]string{
		"beta: it has several pools, and the NFS StorageClass stowage-nfs is enabled": withBeta(pools),
		"the NFS StorageClass shared is enabled":                                      slices.Concat(withBeta(pools), noStockNFS, []string{"--set", "storageClasses.shared.reclaimPolicy=Retain"}),

		"duplicate name alpha": withBeta(`name="alpha"`),
		"duplicate pool GUID 18446744073709551615, in alpha and in beta": withBeta(`authoritativePoolGUIDs=["18446744073709551615"]`, "enabled=false"),
		"duplicate pool GUID 1, in beta and in beta":                     append(withBeta(`authoritativePoolGUIDs=["1", "1"]`), noStockNFS...),
		`duplicate nodeSelector {"rack":"1","role":"storage"}`:           withBeta(`nodeSelector={"role": "storage", "rack": "1"}`),
		"duplicate endpoint 10.0.0.5:4420, in alpha and in beta":         withBeta(`nvme={"host": "10.0.0.5", "port": 4420}`),
		"duplicate endpoint nas-a.example:2049":                          withBeta(`poolMountRoot="/b"`, `nfs={"host": "NAS-A.example", "allowedNetworks": ["10.0.0.0/8"]}`),

		"beta: put each of authoritativePoolGUIDs in quotes": withBeta("authoritativePoolGUIDs=[9007199254740993]"),
		"18446744073709551616 has more than 64 bits":         withBeta(`authoritativePoolGUIDs=["18446744073709551616"]`),
		"/storageOwners/1/authoritativePoolGUIDs/0":          withBeta(`authoritativePoolGUIDs=["0x1f"]`),
		"maxItems":                         withBeta(`authoritativePoolGUIDs=["1"` + strings.Repeat(`, "1"`, 32) + "]"),
		"beta: set authoritativePoolGUIDs": withBeta("authoritativePoolGUIDs=[]"),
		"beta: nfs needs poolMountRoot":    withBeta(`nfs={"host": "b", "allowedNetworks": ["10.0.0.0/8"]}`),
		"allowedNetworks":                  withBeta(`poolMountRoot="/b"`, `nfs={"host": "b"}`),
		"reachableFro":                     withBeta(`reachableFro=["east"]`),
		"gamma: it serves nothing":         {"--set-json", `storageOwners[2]={"name": "gamma", "authoritativePoolGUIDs": ["3"], "networkDomain": "east"}`},
		"turns volumes.enabled off":        {"--set", `stowageDefaults.volumes\.enabled=false`},
	} {
		outcome := template(t, twoOwners, flags...)
		assert.NotZero(t, outcome.ExitCode, says)
		assert.Contains(t, outcome.Stderr, says)
	}
	assert.Contains(t, template(t, legacyOwner, "--set-json", "storageNode."+pools).Stderr, "solo: it has several pools")
	assert.Contains(t, template(t, strings.Replace(legacyOwner, `"7"`, "18446744073709551615", 1)).Stderr, "in quotes")
	assert.Equal(t, []string{"StorageClass/stowage-nvme"}, named(render(t, twoOwners, append(withBeta(pools), noStockNFS...)...), "StorageClass/"))
}

func TestClassesAndTheNodePluginFollowDomainsAndNeverOwners(t *testing.T) {
	manifests := render(t, twoOwners+"storageClasses: {kept: {reclaimPolicy: Retain, volumeBindingMode: WaitForFirstConsumer, networkDomains: [west]}}")
	for name, want := range map[string]string{
		"stowage-nfs":  "map[protocol:nfs] Delete Immediate [east north west]",
		"stowage-nvme": "map[fsType:ext4 protocol:nvme] Delete Immediate [east north west]",
		"kept":         "map[] Retain WaitForFirstConsumer [west]",
	} {
		class := decode[storagev1.StorageClass](t, manifests, "StorageClass/"+name)
		topology := class.AllowedTopologies[0].MatchLabelExpressions[0]
		assert.Equal(t, []string{api.Driver, api.LabelNetworkDomain}, []string{class.Provisioner, topology.Key})
		assert.Equal(t, want, fmt.Sprint(class.Parameters, " ", *class.ReclaimPolicy, " ", *class.VolumeBindingMode, " ", topology.Values))
	}
	assert.Equal(t, []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent},
		decode[storagev1.CSIDriver](t, manifests, "CSIDriver/"+api.Driver).Spec.VolumeLifecycleModes)

	labelled := decode[appsv1.DaemonSet](t, manifests, "DaemonSet/stowage-node").Spec.Template.Spec
	assert.Equal(t, api.LabelNetworkDomain, labelled.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions[0].Key)
	everywhere := decode[appsv1.DaemonSet](t, render(t, twoOwners+"nodePlugin: {networkDomain: east}"), "DaemonSet/stowage-node").Spec.Template.Spec
	assert.Nil(t, everywhere.Affinity)
	assert.Contains(t, everywhere.Containers[0].Args, "--network-domain=east")

	without := render(t, "")
	assert.Empty(t, slices.Concat(named(without, "StorageClass/"), named(without, "CSIDriver/"), named(without, "stowage-node")))
}

// writes lists what an account may change, as "verb resource [names]".
func writes(t *testing.T, manifests map[string]string, account string) (rights []string) {
	t.Helper()
	for _, name := range named(manifests, "RoleBinding/") {
		binding := decode[rbacv1.RoleBinding](t, manifests, name)
		if !slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return s.Name == account }) {
			continue
		}
		for _, rule := range decode[rbacv1.Role](t, manifests, binding.RoleRef.Kind+"/"+binding.RoleRef.Name).Rules {
			for _, verb := range slices.DeleteFunc(rule.Verbs, func(verb string) bool { return verb == "get" || verb == "list" || verb == "watch" }) {
				for _, kind := range rule.Resources {
					rights = append(rights, fmt.Sprint(verb, " ", kind, " ", rule.ResourceNames))
				}
			}
		}
	}
	return rights
}

// The webhook does not trust these accounts, and need not.
func TestAgentsAndThePluginWriteOnlyStatusAndNothingThatTheWebhookJudges(t *testing.T) {
	manifests := render(t, twoOwners+"stowageDefaults: {volumes.keyNamespace: keys}")
	agent, plugin := writes(t, manifests, "stowage-storage-alpha"), writes(t, manifests, "stowage-node")
	assert.ElementsMatch(t, []string{"create events []", "update volumes/status []", "update snapshots/status []", "update backups/status []", "update volumemoves/status []", "update storagenodes/status [alpha]"}, agent)
	assert.ElementsMatch(t, []string{"create events []", "update volumes/status []"}, plugin)
	assert.Equal(t, "keys", decode[rbacv1.Role](t, manifests, "Role/stowage.lab.trial.storage-alpha.keys").Namespace)

	for _, webhook := range decode[admissionv1.ValidatingWebhookConfiguration](t, manifests, "ValidatingWebhookConfiguration/stowage.lab.trial").Webhooks {
		for _, rule := range webhook.Rules {
			for _, right := range slices.Concat(agent, plugin) {
				assert.NotContains(t, rule.Resources, strings.Fields(right)[1])
			}
		}
	}
	for _, pod := range []corev1.PodTemplateSpec{
		decode[appsv1.Deployment](t, manifests, "Deployment/stowage-storage-alpha").Spec.Template,
		decode[appsv1.DaemonSet](t, manifests, "DaemonSet/stowage-node").Spec.Template,
	} {
		assert.NotContains(t, fmt.Sprint(pod.Labels, pod.Annotations), "stowage.dev/", "the webhook would take it for a mark")
	}
}
