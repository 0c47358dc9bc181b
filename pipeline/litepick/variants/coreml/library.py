"""Imports coremltools without the training frameworks, which it would load wherever they are installed."""

import gc
import sys

_FRAMEWORKS = "tensorflow torch torchvision torchaudio torchao executorch transformers sklearn xgboost"

# Importing a name whose entry is None fails, which coremltools takes for "not installed".
_hidden = dict.fromkeys(name for name in _FRAMEWORKS.split() if name not in sys.modules)
sys.modules.update(_hidden)  # type: ignore[arg-type]
try:
    import coremltools as ct
    from coremltools.converters import mil
    from coremltools.converters.mil import Builder as mb
    from coremltools.converters.mil.backend.backend_helper import NameSanitizer
    from coremltools.converters.mil.frontend.milproto.load import load as load_program
    from coremltools.converters.mil.mil import types
finally:
    for _name in _hidden:
        del sys.modules[_name]
# Every conversion ends in a full garbage collection. Freezing keeps that from scanning all that was just imported.
gc.freeze()

__all__ = ["NameSanitizer", "ct", "load_program", "mb", "mil", "types"]
