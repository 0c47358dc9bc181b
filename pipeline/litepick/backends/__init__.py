"""Finds the delegates. Each is a package here, with a `BACKEND` to describe it and `rules.py` to predict coverage."""

import importlib
import pkgutil
from functools import cache

from litepick.backends.backend import Backend
from litepick.core.errors import ConfigError, suggest
from litepick.records.names import Delegate, Options, Platform

ALSO_DEPENDS_ON = ("*/__init__.py",)  # for the stages' fingerprints

DEFAULT_CPU: Delegate = "xnnpack"  # the delegate that a runtime applies by default
PLAIN_CPU: Delegate = "cpu"  # the built-in kernels with no delegate, which are the last fallback
CPU_PATHS = (DEFAULT_CPU, PLAIN_CPU)
NPU: Delegate = "npu"  # the delegate that runs files compiled for one chip


@cache
def all_backends() -> dict[Delegate, Backend]:
    """Returns every backend by its name, with the lowest rank first."""
    packages = (module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
    backends: list[Backend] = [importlib.import_module(f"{__name__}.{name}").BACKEND for name in packages]
    return {backend.name: backend for backend in sorted(backends, key=lambda backend: backend.rank)}


def backend_for(delegate: Delegate) -> Backend:
    if delegate not in all_backends():
        raise ConfigError(f"There is no delegate {delegate!r}. {suggest(delegate, all_backends())}")
    return all_backends()[delegate]


@cache
def delegates_on(platform: Platform) -> tuple[Delegate, ...]:
    """Returns the platform's accelerators, with the highest rank first, followed by the two CPU paths."""
    backends = reversed(all_backends().values())
    return (*(backend.name for backend in backends if platform in backend.platforms and not backend.on_cpu), *CPU_PATHS)


def describe(variant: str, delegate: Delegate, options: Options) -> str:
    """Describes a candidate for use in a sentence, such as `int8 on XNNPACK (2 threads)`."""
    backend = backend_for(delegate)
    words = backend.option_words(options)
    return f"{variant} on {backend.title}" + (f" ({', '.join(words)})" if words else "")
