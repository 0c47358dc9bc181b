#!/usr/bin/env bash
# Tests ONNX sources with the real onnx2tf. Arguments go to pytest.
set -euo pipefail

rig="${LITEPICK_RIGS:-$HOME/.cache/litepick-rigs}/onnx2tf"

# onnx2tf needs Python 3.12, and pins libraries at other versions than litepick does.
if [[ ! -e $rig/.created ]]; then
    rm -rf "$rig"
    micromamba create -qy -p "$rig" --override-channels -c conda-forge python=3.12
    touch "$rig/.created"
fi
python -m uv pip install --quiet --python "$rig/bin/python" onnx2tf==2.6.9

python -m pytest -m rig tests/rigs/onnx "$@"
