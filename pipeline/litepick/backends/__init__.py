"""The delegates. Each is one package here, whose `BACKEND` describes it and whose `rules.py` predicts its coverage."""

import importlib
import pkgutil
from functools import cache

from litepick.backends.backend import Backend
from litepick.core.errors import ConfigError, suggest
from litepick.records.names import Delegate, Options, Platform

ALSO_DEPENDS_ON = ("*/__init__.py",)  # for the stages' fingerprints

DEFAULT_CPU: Delegate = "xnnpack"  # what a runtime uses when it is told nothing
PLAIN_CPU: Delegate = "cpu"  # no delegate at all: the last resort
CPU_PATHS = (DEFAULT_CPU, PLAIN_CPU)
NPU: Delegate = "npu"  # runs the files that are compiled for a chip


@cache
def all_backends() -> dict[Delegate, Backend]:
    """By name, lowest rank first."""
    packages = (found.name for found in pkgutil.iter_modules(__path__) if found.ispkg)
    backends: list[Backend] = [importlib.import_module(f"{__name__}.{name}").BACKEND for name in packages]
    return {backend.name: backend for backend in sorted(backends, key=lambda backend: backend.rank)}


def backend_for(delegate: Delegate) -> Backend:
    if delegate not in all_backends():
        raise ConfigError(f"There is no delegate {delegate!r}. {suggest(delegate, all_backends())}")
    return all_backends()[delegate]


@cache
def delegates_on(platform: Platform) -> tuple[Delegate, ...]:
    """The accelerators, highest rank first, and then the CPU paths."""
    backends = reversed(all_backends().values())
    return (*(one.name for one in backends if platform in one.platforms and not one.on_cpu), *CPU_PATHS)


def describe(variant: str, delegate: Delegate, options: Options) -> str:
    """A candidate in a sentence, such as `int8 on XNNPACK (2 threads)`."""
    backend = backend_for(delegate)
    words = backend.option_words(options)
    return f"{variant} on {backend.title}" + (f" ({', '.join(words)})" if words else "")
