#!/usr/bin/env bash
# Runs a task on the lab, shows its result, and shows that nothing is left.
# In the task's file, ${LAB_IMAGE} and ${LAB_FILES} stand for the lab's values.
set -euo pipefail

examples=$(dirname "$0")
task=${1:-$examples/word-count.yaml}
[[ -r $task ]] || { echo "demo: cannot read the task $task" >&2; exit 1; }

demo=$LAB_FILES/demo
rm -rf "$demo/results"
mkdir -p "$demo"
cp "$examples/manifest.txt" "$demo/"

status=0
sed -e "s|\${LAB_IMAGE}|$LAB_IMAGE|g" -e "s|\${LAB_FILES}|$LAB_FILES|g" "$task" | stowage run - || status=$?

if [[ -d $demo/results ]]; then
	echo
	tail -v -n +1 "$demo"/results/*
fi
echo
echo "Jobs, Pods, claims and volumes that tasks have left:"
kubectl get jobs,pods,pvc,pv --namespace "$NAMESPACE" --selector stowage.dev/task-id 2>&1
echo
echo "Temporal's web UI: $TEMPORAL_UI"
echo "The lab stays up. Use it with 'source .lab/env', and remove it with 'make lab-down'."
exit "$status"
