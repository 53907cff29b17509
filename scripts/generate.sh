#!/usr/bin/env bash
# Writes the CRDs and the deep-copy methods from api/v1alpha1, and the chart's
# copy of the CRDs. With --check it changes nothing, and fails if they are out of date.
set -euo pipefail
cd "$(dirname "$0")/.."

chart=deploy/helm/stowage/crds

# generate CODE CRDS writes into those two folders.
generate() {
  controller-gen object crd paths=./api/v1alpha1 output:object:dir="$1" output:crd:dir="$2"
}

if [[ ${1:-} != --check ]]; then
  generate api/v1alpha1 deploy/crds
  rm -rf "$chart" && mkdir "$chart" && cp deploy/crds/*.yaml "$chart"
  exit
fi

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT
generate "$fresh" "$fresh/crds"
if ! diff -u {api/v1alpha1,"$fresh"}/zz_generated.deepcopy.go || ! diff -ru -x '*.go' deploy/crds "$fresh/crds" ||
  ! diff -ru "$chart" "$fresh/crds"; then
  echo "the generated files are out of date; run: make generate" >&2
  exit 1
fi
