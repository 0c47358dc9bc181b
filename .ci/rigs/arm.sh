#!/usr/bin/env bash
# Runs shipped files and their self-checks on the real arm64 LiteRT, on three cores that qemu emulates.
# Arguments go to pytest.
set -euo pipefail

bash .ci/rigs/arm/install.sh
python -m pytest -m rig tests/rigs/arm "$@"
