#!/usr/bin/env bash
# Tests the report and the MLflow UI in a real browser.
set -euo pipefail
# shellcheck source=.ci/rigs/debian_root.sh
source "$(dirname "$0")/debian_root.sh"

apt_install chromium fonts-dejavu-core poppler-utils
python -m pytest -m rig tests/rigs/browser
