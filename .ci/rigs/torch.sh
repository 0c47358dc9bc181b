#!/usr/bin/env bash
# Tests .pt2 sources with the real PyTorch and litert-torch, in two environments of their own. Arguments go to pytest.
set -euo pipefail

rigs="${LITEPICK_RIGS:-$HOME/.cache/litepick-rigs}"
torch=torch==2.13.0

# environment NAME REQUIREMENT...    Makes that environment. It is quick if everything is installed already.
environment() {
    local folder=$rigs/$1
    shift
    if [[ $(cat "$folder/.torch" 2>/dev/null) != "$torch" ]]; then
        python -m venv --clear "$folder"
        # pip is used so that its configuration can supply a CPU build. PyPI's build brings gigabytes of CUDA.
        "$folder/bin/pip" install --quiet --no-deps --no-compile "$torch"
        echo "$torch" >"$folder/.torch"
    fi
    # constraints.txt is not used, because its pydantic is newer than litert-torch allows.
    uv pip install --quiet --compile-bytecode --python "$folder/bin/python" "$torch" "$@"
}

# This stands for a team's training environment, which has no litepick.
environment torch litert-torch==0.10.0
# This one has the checkout installed as a wheel, with the `torch` extra.
environment torch-extra --reinstall-package litepick '.[torch]'

python -m pytest -m rig tests/rigs/torch "$@"
