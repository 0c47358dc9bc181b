#!/usr/bin/env bash
# Runs the quick tests with each dependency at the lowest version that pyproject.toml allows. Arguments go to pytest.
set -euo pipefail

environment="${LITEPICK_RIGS:-$HOME/.cache/litepick-rigs}/lowest"
wanted=$(python -V; pwd; cat pyproject.toml)

if [[ $(cat "$environment/.installed" 2>/dev/null) != "$wanted" ]]; then
    python -m venv --clear --without-pip "$environment"
    python -m uv pip install --quiet --python "$environment/bin/python" \
        --resolution lowest-direct --requirement pyproject.toml --extra dev --editable .
    echo "$wanted" >"$environment/.installed"
fi

# Compiling all of the libraries beforehand would take longer than compiling what the tests import.
unset PYTHONDONTWRITEBYTECODE
PATH="$environment/bin:$PATH" python -m pytest -p no:cacheprovider "$@"
