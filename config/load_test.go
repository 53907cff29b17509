package config

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/mutate"
)

func TestEveryDefaultIsAValidValue(t *testing.T) {
	for _, k := range definitions() {
		assert.NoError(t, k.field.set(k.standard), k.name)
	}
}

func TestNothingHasToBeConfigured(t *testing.T) {
	isolate(t)
	config, err := Offline(Source{})
	require.NoError(t, err)
	assert.Equal(t, storageconfig.Default(), config.Document)
	assert.Equal(t, Service{
		PolicyGroup: "storage", EnableConfigHotRefresh: true, StopTimeout: 2 * time.Minute, MaxRetries: 3, ScheduleTimeout: 24 * time.Hour,
		VolumeBindTimeout: 10 * time.Minute, ImagePullTimeout: 10 * time.Minute, MountTimeout: 10 * time.Minute,
	}, config.Service)
	assert.Equal(t, Server{Listen: "127.0.0.1:8000", MaxBodyBytes: 32 << 20, RequestsPerSecond: 1000, RequestTimeout: 30 * time.Second}, config.Server)
	assert.Equal(t, Temporal{Address: "127.0.0.1:7233", Namespace: "default"}, config.Temporal)
	assert.Equal(t, config, fetched(t, Source{}).Current())

	_, err = Open(t.Context(), Source{})
	assert.ErrorIs(t, err, ErrNoCluster)
}

func TestEachLayerWinsOverThoseBelowItKeyByKey(t *testing.T) {
	isolate(t)
	t.Setenv("TEMPORAL_ADDRESS", "env:1")
	t.Setenv("TEMPORAL_NAMESPACE", "env")
	c := fetched(t, Source{Set: []string{"temporal.namespace=first", "temporal.namespace=a=b"}},
		configMap(DefaultsConfigMap, data{"kubernetes.qps": "1.5", "kubernetes.burst": "1", "storage.yaml": "Worker: {LeaveWorkDir: true}"}),
		configMap(OverridesConfigMap, data{"kubernetes.burst": " 010\n", "temporal.address": "map:1", "storage.yaml": "Worker: {LogTailSize: 1}"}))

	for _, want := range []Entry{
		{Key: "log.level", Value: "info", Source: OriginDefault},
		{Key: "kubernetes.qps", Value: "1.5", Source: DefaultsConfigMap},
		{Key: "kubernetes.burst", Value: "010", Source: OverridesConfigMap},
		{Key: "temporal.address", Value: "env:1", Source: OriginEnvironment},
		{Key: "temporal.namespace", Value: "a=b", Source: OriginCommandLine},
	} {
		assert.Equal(t, want, c.entry(want.Key))
	}
	assert.InDelta(t, 1.5, c.RESTConfig().QPS, 0)
	assert.Equal(t, 10, c.RESTConfig().Burst)
	assert.Equal(t, 1, c.Current().Document.Worker.LogTailSize)
	assert.False(t, c.Current().Document.Worker.LeaveWorkDir, "a document stands whole")
}

func TestAFileTakesThePlaceOfTheConfigMapsDocument(t *testing.T) {
	isolate(t)
	c := fetched(t, Source{File: writeFile(t, "Worker: {LogTailSize: 2}")}, configMap(OverridesConfigMap, data{"storage.yaml": "Worker: {LogTailSize: 1}"}))
	assert.Equal(t, 2, c.Current().Document.Worker.LogTailSize)
	assert.Equal(t, OriginCommandLine, c.entry("storage.yaml").Source)
}

func TestEveryFaultOfTheCommandLineIsListed(t *testing.T) {
	isolate(t)
	t.Setenv("TEMPORAL_ADDRESS", "http://host")
	_, err := Offline(Source{
		File: writeFile(t, "Worker: {WorkDir: relative, LeaveWorkdirr: true}\nKubernetes: {Layout: x}"),
		Set:  []string{"service.imagePulTimeout=1s", "sweep.grace=30", "log.level", "server.maxBodyBytes=1,5Mi", "storage.yaml=a"},
	})
	for _, want := range []string{
		`TEMPORAL_ADDRESS: "http://host" must be a host and a port`,
		`did you mean "service.imagePullTimeout"`, `sweep.grace: "30" must be 0, or a duration with a unit`,
		"log.level: has no value", "server.maxBodyBytes:", "pass it with --config",
		`did you mean "LeaveWorkDir"`, "Kubernetes.Layout:", "Worker.WorkDir:",
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestALevelIsANameOrANumber(t *testing.T) {
	isolate(t)
	for value, want := range map[string]slog.Level{"-1": slog.LevelDebug, "0": slog.LevelInfo, "WARN": slog.LevelWarn, "5": slog.LevelError} {
		config, err := Offline(Source{Set: []string{"log.level=" + value}})
		require.NoError(t, err)
		assert.Equal(t, want, config.Log.Level)
	}
}

func TestOnlyACommaBetweenPatternsSeparatesThem(t *testing.T) {
	var list Patterns
	require.NoError(t, patterns(&list).set(`^a{1,2}$, ^[,b]$, ,`))
	assert.Len(t, list, 2)
	assert.True(t, list.Match("aa") && list.Match("b"))
	assert.False(t, list.Match("aaa"))
	assert.ErrorContains(t, patterns(&list).set("("), "regular expressions")
}

func TestTheNamespaceComesFromTheEnvironmentThenTheKubeconfig(t *testing.T) {
	isolate(t)
	t.Setenv("NAMESPACE", "")
	assert.Equal(t, "default", findNamespace())
	t.Setenv("KUBECONFIG", writeFile(t, "current-context: c\ncontexts: [{name: c, context: {namespace: team}}]"))
	assert.Equal(t, "team", findNamespace())
	t.Setenv("NAMESPACE", "chosen")
	assert.Equal(t, "chosen", findNamespace())
}

func TestTheReportHidesSecrets(t *testing.T) {
	isolate(t)
	t.Setenv("TEMPORAL_API_KEY", "hunter2")
	c := fetched(t, Source{}, configMap(OverridesConfigMap, data{
		"storage.yaml": "Server: {BasicAuth: [{User: ada, Password: hunter2}]}", "temporal.apiKey": "hunter2",
	}))
	report, err := json.Marshal(c.Report())
	require.NoError(t, err)
	assert.Contains(t, string(report), `"User":"ada"`)
	assert.Contains(t, string(report), "must not be kept in a ConfigMap")
	assert.NotContains(t, string(report), "hunter2")
}

func TestAConfigMapIsJudgedBesideTheOtherOne(t *testing.T) {
	certificate := configMap(OverridesConfigMap, data{"server.tlsCertFile": "/c"})
	assert.ErrorContains(t, ValidateConfigMap(certificate, nil), "set both or neither")
	assert.NoError(t, ValidateConfigMap(certificate, configMap(DefaultsConfigMap, data{"server.tlsKeyFile": "/k", "broken": "elsewhere"})))
}

func TestADocumentThatWasMeantToBeInUseIsNotPassedOver(t *testing.T) {
	for _, content := range []data{{"storge.yaml": ""}, {"storage.yaml": "", keyPolicyGroup: "gpu"}} {
		assert.ErrorContains(t, ValidateConfigMap(configMap(OverridesConfigMap, content), nil), "is not in use")
	}
	assert.ErrorContains(t, ValidateConfigMap(configMap(OverridesConfigMap, data{"storage.yml": ""}), nil), `did you mean "storage.yaml"`)
}

func TestAFileIsADocumentOrAManifest(t *testing.T) {
	isolate(t)
	const manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: stowage-configs}\n"
	assert.NoError(t, ValidateFile([]byte("Worker: {LeaveWorkDir: true}")))
	assert.NoError(t, ValidateFile([]byte(manifest+"data: {log.level: '0'}")))
	for text, want := range map[string]string{
		manifest + "data: {log.level: 0}":                 "log.level: must be quoted",
		manifest + "data: {storage.yaml: 'Workr: {}'}":    "storage.yaml: Workr: is an unknown key",
		manifest + "binaryData: {storage.yaml: aGk=}":     "is under binaryData",
		"kind: ConfigMap\nmetadata: {name: stowage-conf}": "is never read",
		"kind: Secret": "must be ConfigMap",
	} {
		assert.ErrorContains(t, ValidateFile([]byte(text)), want)
	}
}

func FuzzAConfigMapIsTakenWholeOrListsFaults(f *testing.F) {
	var values []string
	for _, k := range definitions() {
		values = append(values, k.name+"="+k.standard)
	}
	for setting := range mutate.Corpus(1000, values...) {
		name, value, _ := strings.Cut(setting, "=")
		f.Add(name, value)
	}
	for document := range mutate.Corpus(200, "Worker: {LeaveWorkDir: true}\nProfiles: {big: {Kubernetes: {Resources: {Limits: {RamGb: 512}}}}}") {
		f.Add("storage.yaml", document)
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		changed := configMap(OverridesConfigMap, data{name: value})
		if err := ValidateConfigMap(changed, nil); err != nil {
			require.ErrorAs(t, err, new(fault.List))
			return
		}
		taken := readConfigMap(OverridesConfigMap, changed, home)
		require.Equal(t, 1, len(taken.values)+len(taken.documents))
	})
}
