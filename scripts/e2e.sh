#!/usr/bin/env bash
# Runs the tests that need the lab but not its ZFS storage host, or with --storage
# those that do need it, or with --upgrade the test of an upgrade. With --postgres, Temporal
# runs on PostgreSQL. It removes a lab that it started. Without FULL=1, it leaves out the slowest tests.
set -euo pipefail
cd "$(dirname "$0")/.."

# Nearly every program here is written in Go, and on two cores its garbage collector shows.
export GOGC=${GOGC:-300}

borrowed=false
if bin/lab status >/dev/null 2>&1; then
  borrowed=true
fi

keep_logs() {
  [[ -d .lab/logs ]] || return 0
  rm -rf dist/lab-logs
  mkdir -p dist && cp -RL .lab/logs dist/lab-logs && echo "The lab's logs are in dist/lab-logs." >&2
}

finish() {
  local status=$?
  $borrowed && return
  # A second interrupt must not cut the teardown short.
  trap '' INT TERM HUP
  ((status == 0)) || keep_logs || true
  bin/lab down
}
trap finish EXIT
trap 'exit 130' INT TERM HUP

# One suite's failure does not hide the others'.
failed=0
suite() { go test -count=1 -timeout 2h "$@" || failed=1; }

on_storage_host='StorageHost|PowerCut'

# The short run leaves out the slowest tests, the Jobs layout of the tests of results,
# and all of the chaos run but its matrix and its storm.
short=true
slowest=$(grep '^[A-Z]' scripts/slow-tests.txt | paste -sd '|')
slow_chaos='NothingLeaks/^(the_checker|a_blocked_undo|a_refusal)'
if [[ ${FULL:-0} != 0 ]]; then
  short=false slowest='^$' slow_chaos='^$'
fi

plain_suites() {
  mapfile -t plain < <(go list ./tests/e2e/... | grep -Ev '/(storage|workspaces)$')
  suite -short="$short" -p 2 -parallel 4 -skip "NetworkPolicyIsEnforced|OnKueue|OnPostgres|$slowest" "${plain[@]}"
  $short || suite -p 1 -parallel 4 -run OnKueue ./tests/e2e/{results,helm}
  suite -run Retention ./tests/e2e/workspaces
  suite -tags livelab -skip "$on_storage_host" ./tests/lab/live
}

storage_suites() {
  bin/lab up --storage
  # These come first: the kernel would send their NFS mounts over the connection of any other.
  suite ./tests/host
  # Either package keeps the host busy. Side by side, a task outlasts its test's patience.
  suite -p 1 -parallel 4 -skip "^TestRetention$|$slowest" ./tests/e2e/workspaces ./tests/e2e/storage
  $short || suite -run NetworkPolicyIsEnforced ./tests/e2e/helm
  suite -skip "$slow_chaos" ./tests/chaos
  suite -tags livelab -run "$on_storage_host" -skip "$slowest" ./tests/lab/live
}

if [[ ${1-} == --upgrade ]]; then
  # Bare, so that in a new lab the release is the first Stowage to run.
  bin/lab up --bare --storage
  suite -v -parallel 8 ./tests/upgrade
  exit "$failed"
fi

if [[ ${1-} == --postgres ]]; then
  bin/lab up --postgres
  suite -run OnPostgres ./tests/e2e/helm
  # The other tests of the chart give its Pods no certificates. This server cannot pause a workflow.
  suite -short="$short" -p 2 -parallel 4 -skip "OnKueue|Paused|$slowest" ./tests/e2e/{clients,liveconfig,results,tasks,volumeset}
  bin/lab up --storage
  suite -p 1 -parallel 4 -run 'TestTasksStartInPrivateClones|TestAClaimBecomesADataset|TestABlockClaimGrows' ./tests/e2e/{workspaces,storage}
  exit "$failed"
fi

bin/lab up
# shellcheck source=/dev/null
source .lab/env

if [[ ${1-} == --storage ]]; then
  storage_suites
  exit "$failed"
fi

plain_suites

if $borrowed; then
  echo "The lab was already up, so it stays up and its crash test was not run." >&2
else
  # This test starts labs of its own, and a machine has room for only one.
  ((failed == 0)) || keep_logs
  bin/lab down
  suite -tags livelab ./tests/lab/crash
fi
exit "$failed"
