#!/usr/bin/env bash
# Tests models that the real tensorflow-model-optimization quantized, pruned and clustered. Arguments go to pytest.
set -euo pipefail

toolkit="${LITEPICK_RIGS:-$HOME/.cache/litepick-rigs}/toolkit-$(python -c 'import sys; print(sys.implementation.cache_tag)')"
# The toolkit gets a folder of its own, because it needs an older absl-py than the one in constraints.txt.
python -m uv pip install --quiet --no-deps --target "$toolkit" \
    tensorflow-model-optimization==0.8.1 'absl-py<2' dm-tree mock

PYTHONPATH="$toolkit${PYTHONPATH:+:$PYTHONPATH}" python -m pytest -m rig tests/sources/test_optimization_toolkit.py "$@"
