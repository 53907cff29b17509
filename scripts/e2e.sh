#!/usr/bin/env bash
# Runs the tests that need the lab, and leaves the lab as it was found.
set -euo pipefail
cd "$(dirname "$0")/.."

borrowed=false
if bin/lab status >/dev/null 2>&1; then
  borrowed=true
fi

finish() {
  local status=$?
  $borrowed && return
  # A second interrupt must not cut the teardown short.
  trap '' INT TERM HUP
  if ((status != 0)) && [[ -d .lab/logs ]]; then
    rm -rf dist/lab-logs
    mkdir -p dist && cp -RL .lab/logs dist/lab-logs && echo "The lab's logs are in dist/lab-logs." >&2
  fi
  bin/lab down
}
trap finish EXIT
trap 'exit 130' INT TERM HUP

bin/lab up --storage
# shellcheck source=/dev/null
source .lab/env

go test -count=1 -timeout 15m ./tests/host
go test -count=1 -timeout 25m ./tests/e2e/...
go test -count=1 -tags livelab ./tests/lab/live

if $borrowed; then
  echo "The lab was already up, so it stays up and its crash test was not run." >&2
else
  # This test starts labs of its own, and a machine has room for only one.
  bin/lab down
  go test -count=1 -tags livelab ./tests/lab/crash
fi
