#!/usr/bin/env bash
# Runs count-words.wdl on the lab. Source .lab/env first.
#
#   run.sh [FOLDER]    FOLDER, below $LAB_FILES, gets the inputs, the results and metadata.json
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cd "${1:-$(mktemp -d "$LAB_FILES/cromwell-XXXXXX")}"

echo "stow the cargo" >first.txt
echo "the tide turns the ship" >second.txt
cat >inputs.json <<JSON
{"count_words.image": "$LAB_IMAGE", "count_words.texts": ["$PWD/first.txt", "$PWD/second.txt"]}
JSON

export CROMWELL_ROOT=$PWD/executions
export JAVA_OPTS="-Dconfig.file=$here/stowage.conf -XX:+UseSerialGC -XX:TieredStopAtLevel=1 ${JAVA_OPTS:-}"
exec cromwell run "$here/count-words.wdl" --inputs inputs.json --metadata-output metadata.json
