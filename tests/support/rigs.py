"""The folder in which the scripts in .ci/rigs keep what they install."""

import os
from pathlib import Path

RIGS = Path(os.environ.get("LITEPICK_RIGS") or Path.home() / ".cache/litepick-rigs")
