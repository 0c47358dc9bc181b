"""The Python loader as users get it: one module, joined from its parts."""

from types import ModuleType

from litepick.bundle.loaders import loader_for

_source = loader_for("linux")
loader = ModuleType("litepick_model")
loader.__file__ = _source.name
exec(compile(_source.text(), _source.name, "exec"), vars(loader))
