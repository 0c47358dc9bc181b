#!/usr/bin/env bash
# Tests .pt2 and hub sources with the real PyTorch and litert-torch, in two environments of their own. Arguments go to pytest.
set -euo pipefail

rigs="${LITEPICK_RIGS:-$HOME/.cache/litepick-rigs}"
torch=2.13.0

# This stands for a team's training environment, which has no litepick. timm needs torchvision, and conda-forge has a
# build of it that matches its CPU build of PyTorch. constraints.txt is not used in either environment, because its
# pydantic is newer than litert-torch allows.
if [[ $(cat "$rigs/torch/.installed" 2>/dev/null) != "$torch" ]]; then
    rm -rf "$rigs/torch"
    micromamba create -qy -p "$rigs/torch" --override-channels -c conda-forge python=3.11 "pytorch-cpu=$torch" torchvision
    echo "$torch" >"$rigs/torch/.installed"
fi
uv pip install --quiet --compile-bytecode --python "$rigs/torch/bin/python" \
    "torch==$torch" litert-torch==0.10.0 timm==1.0.32 transformers==5.27.1 sentence-transformers

# This one has the checkout installed as a wheel, with the extra `timm`, which includes `torch`.
if [[ $(cat "$rigs/torch-extra/.torch" 2>/dev/null) != "torch==$torch" ]]; then
    python -m venv --clear "$rigs/torch-extra"
    # pip is used so that its configuration can supply a CPU build. PyPI's build brings gigabytes of CUDA.
    "$rigs/torch-extra/bin/pip" install --quiet --no-deps --no-compile "torch==$torch"
    echo "torch==$torch" >"$rigs/torch-extra/.torch"
fi
uv pip install --quiet --compile-bytecode --python "$rigs/torch-extra/bin/python" \
    "torch==$torch" --reinstall-package litepick '.[timm]'

python -m pytest -m rig tests/rigs/torch "$@"
