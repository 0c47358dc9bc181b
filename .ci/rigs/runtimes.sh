#!/usr/bin/env bash
# Runs every kind of file on the releases that apps ship by default: LiteRT 1.4.0 for Android, and TensorFlow 2.17.0
# for iOS. These are their x86 wheels, each in an environment of its own. Arguments go to pytest.
# TensorFlow 2.17.0 has no wheel for Python 3.13 or later.
set -euo pipefail

rigs="${LITEPICK_RIGS:-$HOME/.cache/litepick-rigs}"

# environment FOLDER REQUIREMENT...    Makes that environment. It is quick if everything is installed already.
environment() {
    local folder=$1
    shift
    [ -x "$folder/bin/python" ] || python -m venv --clear --without-pip "$folder"
    python -m uv pip install --quiet --python "$folder/bin/python" "$@"
}

environment "$rigs/litert-1.4" ai-edge-litert==1.4.0 numpy==1.26.4
environment "$rigs/tensorflow-2.17" tensorflow-cpu==2.17.0 numpy==1.26.4

LITERT_1_4_PYTHON="$rigs/litert-1.4/bin/python" TENSORFLOW_2_17_PYTHON="$rigs/tensorflow-2.17/bin/python" \
    python -m pytest -m rig tests/rigs/runtimes "$@"
