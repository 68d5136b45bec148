#!/usr/bin/env bash
# Write the Python stubs of caption.proto beside it, or under the folder given.
# Run it with the development environment first on PATH.
set -euo pipefail
here="$(dirname "$0")"
out="${1:-$here}"
python -m grpc_tools.protoc --proto_path="$here" --python_out="$out" --grpc_python_out="$out" \
    --mypy_out="quiet:$out" --mypy_grpc_out="quiet:$out" gatecap_protos/v1/caption.proto
