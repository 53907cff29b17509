package tes_test

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/mutate"
)

func TestJSONLeavesOutDefaultsButKeepsEmptyContent(t *testing.T) {
	task := valid()
	task.Inputs[0].Content, task.Outputs = new(""), nil
	encoded, err := json.Marshal(task)
	require.NoError(t, err)
	assert.JSONEq(t, `{"inputs": [{"path": "/in/note", "content": ""}], "executors": [{"image": "alpine", "command": ["true"]}]}`, string(encoded))
}

func TestALocationIsTakenAsWritten(t *testing.T) {
	for raw, want := range map[string]tes.Location{
		"/data//a%20b":             {Scheme: tes.SchemeFile, Path: "/data/a%20b"},
		"file:///data/a#b":         {Scheme: tes.SchemeFile, Path: "/data/a#b"},
		"FILE://localhost/a":       {Scheme: tes.SchemeFile, Path: "/a"},
		"file:/a":                  {Scheme: tes.SchemeFile, Path: "/a"},
		"s3://bucket/a//b?c":       {Scheme: tes.SchemeS3, Host: "bucket", Path: "a//b?c"},
		"s3://Host:9000/b/a/c":     {Scheme: tes.SchemeS3, Server: "host:9000", Host: "b", Path: "a/c"},
		"gs://b/a%20c":             {Scheme: tes.SchemeGCS, Host: "b", Path: "a%20c"},
		"az://account/c/a/b":       {Scheme: tes.SchemeAzure, Account: "account", Host: "c", Path: "a/b"},
		"ftp://u:p@Host:21/a%20b/": {Scheme: tes.SchemeFTP, Host: "host", Path: "a b"},
		"drs://host/a%2Fb":         {Scheme: tes.SchemeDRS, Host: "host", Path: "a/b"},
		"drs://dg.4DFC:a/b":        {Scheme: tes.SchemeDRS, Host: "dg.4dfc", Path: "a/b"},
		"https://host:8443/a?b=":   {Scheme: tes.SchemeHTTPS, Host: "host:8443", Path: "/a"},
	} {
		got, err := tes.ParseLocation(raw)
		require.NoError(t, err, raw)
		assert.Equal(t, want, got, raw)
	}
	for _, raw := range []string{"", "data/a", "file://data/a", "file:a", "s3:///a", "s3://host:9000/", "s3://b/../a", "https:///a", "swift://b/a", "az://account", "gs://../a", `az://a/c/ours/..\theirs`, "az://a/c/a./b", "az://a/re%66/x", "ftp://h/a/..%5Cb", "ftp://h/a%0D%0ADELE%20b", "ftp://h/%2E%2E/a", "drs://host", "drs://host/..", "/a\x00"} {
		_, err := tes.ParseLocation(raw)
		assert.Error(t, err, raw)
	}
}

func TestAnOutputsDirectoryStopsBeforeTheFirstWildcard(t *testing.T) {
	for output, want := range map[tes.Output]string{
		{Path: "/out/a.txt"}:                          "/out",
		{Path: "/out/a/", Type: tes.Directory}:        "/out/a",
		{Path: "/out/run-*/a.txt"}:                    "/out",
		{Path: "/out/[ab]/c"}:                         "/out/[ab]",
		{Path: "/out/[ab]/c", PathPrefix: "/out/"}:    "/out",
		{Path: "/*.txt", PathPrefix: "/"}:             "/",
		{Path: "/out/deep/?", PathPrefix: "/out/dee"}: "/out/deep",
	} {
		assert.Equal(t, want, output.Dir(), output.Path)
	}
}

func TestPathsLeaveOutDevNullAsAStream(t *testing.T) {
	task := valid()
	task.Executors[0].Stdin, task.Executors[0].Stderr = tes.DevNull, "/logs//err"
	assert.Equal(t, []tes.PathUse{
		{Field: "inputs[0].path", Role: tes.RoleInput, Path: "/in/note", Dir: "/in"},
		{Field: "outputs[0].path", Role: tes.RoleOutput, Path: "/out/result", Dir: "/out"},
		{Field: "executors[0].stderr", Role: tes.RoleRedirect, Path: "/logs/err", Dir: "/logs"},
	}, task.Paths())
}

func TestParametersMatchInAnyCase(t *testing.T) {
	resources := tes.Resources{BackendParameters: map[string]string{"Storage_Profile": "fast", "zone": "a", "rack": "b"}}
	assert.Equal(t, "fast", resources.Parameter(tes.StorageProfile))
	assert.Equal(t, []string{"rack", "zone"}, resources.UnsupportedParameters())
}

func TestOnlyFourStatesAreFinal(t *testing.T) {
	final := slices.DeleteFunc(tes.States(), func(s tes.State) bool { return !s.Final() })
	assert.Equal(t, []tes.State{tes.Complete, tes.ExecutorError, tes.SystemError, tes.Canceled}, final)
}

func FuzzProgramOutputSurvivesJSONWithinItsBound(f *testing.F) {
	for text := range mutate.Corpus(500, "", "\xff", "größe\n", "\xff\x00", strings.Repeat("<", 100)) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		encoded, err := json.Marshal(tes.Bytes(data))
		require.NoError(t, err)
		assert.LessOrEqual(t, len(encoded), len(data)*3/2+17)
		var decoded tes.Bytes
		require.NoError(t, json.Unmarshal(encoded, &decoded))
		assert.Equal(t, string(data), string(decoded))
	})
}

func FuzzAnAcceptedURLCannotClimbAndReadsBackTheSame(f *testing.F) {
	for text := range mutate.Corpus(3000, "/data/a", "file:///data/../a", "FILE://localhost/a", "s3://bucket/a//b?c", "https://u:p@host:8443/a?b=", "snapshot://v2/") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		location, err := tes.ParseLocation(raw)
		if err != nil {
			require.Zero(t, location)
			return
		}
		if location.Scheme == tes.SchemeFile {
			require.Equal(t, path.Clean("/"+location.Path), location.Path)
		} else {
			require.Regexp(t, `^[^/]+$`, location.Host)
		}
		if location.Scheme == tes.SchemeHTTP || location.Scheme == tes.SchemeHTTPS {
			return // Its path is the server's to judge.
		}
		require.NotContains(t, strings.Split(location.Path, "/"), "..")
		written := string(location.Scheme) + "://" + location.Host + "/" + strings.TrimPrefix(location.Path, "/")
		if location.Scheme == tes.SchemeS3 {
			written = "s3://" + location.Host + "/" + location.Path
		}
		again, err := tes.ParseLocation(written)
		require.NoError(t, err)
		require.Equal(t, location, again)
	})
}
