#!/usr/bin/env bash
# Runs the quick tests on the newest Python that litepick supports, with the pinned libraries. Arguments go to pytest.
set -euo pipefail

version=3.13
rig="${LITEPICK_RIGS:-$HOME/.cache/litepick-rigs}/python-$version"
interpreter=$rig/interpreter
environment=$rig/environment

if [[ ! -e $interpreter/.installed ]]; then
    rm -rf "$rig"
    micromamba create -qy -p "$interpreter" --override-channels -c conda-forge "python=$version"
    touch "$interpreter/.installed"
fi

wanted=$(pwd; cat pyproject.toml constraints.txt)
if [[ $(cat "$environment/.installed" 2>/dev/null) != "$wanted" ]]; then
    "$interpreter/bin/python" -m venv --clear --without-pip "$environment"
    python -m uv pip install --quiet --python "$environment/bin/python" --constraint constraints.txt --editable '.[dev]'
    echo "$wanted" >"$environment/.installed"
fi

# Compiling all of the libraries beforehand would take longer than compiling what the tests import.
unset PYTHONDONTWRITEBYTECODE
PATH="$environment/bin:$PATH" python -m pytest -p no:cacheprovider "$@"
