#!/usr/bin/env bash
# Kills and interrupts real runs, and fills their disk. Usage: faults.sh [NUMBER_OF_KILLS]
set -euo pipefail

# The tests get a mount namespace of their own, for the small disk that gets filled.
LITEPICK_KILLS="${1:-50}" unshare --mount python -m pytest -n 2 -m rig tests/rigs/faults "${@:2}"
