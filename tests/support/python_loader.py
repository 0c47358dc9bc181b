"""The Python loader as users get it: one module, joined from its parts."""

import sys
from types import ModuleType

from litepick.bundle.loaders import loader_for

HERE = "macos" if sys.platform == "darwin" else "linux"  # the platform whose plan the loader reads

_source = loader_for("linux")
loader = ModuleType("litepick_model")
loader.__file__ = _source.name
exec(compile(_source.text(), _source.name, "exec"), vars(loader))
