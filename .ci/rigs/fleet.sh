#!/usr/bin/env bash
# Runs the steps of the generated CI workflow in separate clones, with a real S3 server and a real MLflow server.
set -euo pipefail
# shellcheck source=.ci/rigs/debian_root.sh
source "$(dirname "$0")/debian_root.sh"

apt_install iproute2
if [ ! -x "$RIGS/fleet/bin/weed" ]; then
    rm -rf "$RIGS/fleet"
    micromamba create -y -q -p "$RIGS/fleet" -c conda-forge seaweedfs actionlint shellcheck
fi
python -m uv pip install --quiet --python "$(command -v python)" --constraint constraints.txt 'dvc[s3]' boto3

# The tests get a network namespace of their own, which has only loopback.
PATH="$PATH:$RIGS/fleet/bin" unshare --net sh -c 'ip link set lo up && exec python -m pytest -m rig tests/rigs/fleet "$@"' rig "$@"
