#!/usr/bin/env bash
# Runs LiteRT's real GPU accelerator on lavapipe, Mesa's software Vulkan, to get real coverage and real fp16 arithmetic.
set -euo pipefail

# shellcheck source=.ci/rigs/debian_root.sh
source "$(dirname "$0")/debian_root.sh"

lavapipe="$RIGS/lavapipe"
driver="$lavapipe/share/vulkan/icd.d/lvp_icd.$(uname -m).json"

apt_install libvulkan1
# The driver comes from conda-forge, because LiteRT finds no adapter in Debian 12's Mesa.
if [ ! -f "$driver" ]; then
  rm -rf "$lavapipe"
  micromamba create -y -q -p "$lavapipe" -c conda-forge mesa-lavapipe
fi

VK_ICD_FILENAMES="$driver" python -m pytest -m rig tests/rigs/gpu "$@"
