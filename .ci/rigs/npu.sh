#!/usr/bin/env bash
# Tests with Qualcomm's real compiler and simulator. Installing them accepts the licence in docs/npu.md.
# Arguments go to pytest.
set -euo pipefail

extra="${LITEPICK_RIGS:-$HOME/.cache/litepick-rigs}/qualcomm-$(python -c 'import sys; print(sys.implementation.cache_tag)')"
# The `qualcomm` extra is installed in a folder of its own, because the other tests must run without it.
python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["qualcomm"], sep="\n")' |
    python -m uv pip install --quiet --no-deps --target "$extra" --requirements -

PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$extra" python -m pytest -m rig tests/rigs/npu "$@"
