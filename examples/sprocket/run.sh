#!/usr/bin/env bash
# Runs motifs.wdl on Stowage. Source .lab/env first.
#
#   run.sh STORE REFERENCE    STORE is a file:// or s3:// URL for Sprocket's own files, and REFERENCE a path or a URL
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cd "$(mktemp -d)"
trap 'rm -r "$PWD"' EXIT

# Sprocket does not make the folders that it copies its inputs to.
[[ $1 != file://* ]] || mkdir -p "${1#file://}"/inputs/{file,directory}

cat >sprocket.toml <<TOML
[run.backends.default]
type = "tes"
url = "$STOWAGE_URL/ga4gh/tes/v1/"
insecure = true  # Allows a server without HTTPS.
interval = 1
inputs = "$1/inputs/"
outputs = "$1/outputs/"

[run.task]
shell = "sh"  # The default is bash, which small images lack.

[run.storage.s3]
region = "us-east-1"
auth = { access_key_id = "$LAB_S3_KEY", secret_access_key = "$LAB_S3_SECRET" }
TOML
cat >inputs.json <<JSON
{"motifs.image": "$LAB_IMAGE", "motifs.reference": "$2", "motifs.wanted": ["GATTACA", "TATAAA", "CCGCCC"]}
JSON

sprocket run "$here/motifs.wdl" inputs.json
