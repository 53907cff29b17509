package tes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api/tes"
)

func TestSnakemakeIsKnownByItsJobScriptAlone(t *testing.T) {
	task := tes.Task{
		Executors: []tes.Executor{{Command: []string{"/bin/bash", "/tmp/run_snakemake.sh"}, Workdir: "/tmp"}},
		Inputs:    []tes.Input{{Path: "/tmp/run_snakemake.sh"}},
		Outputs:   []tes.Output{{Path: "/tmp/logs/a.log"}},
	}
	assert.Equal(t, "Snakemake", task.Engine())
}
