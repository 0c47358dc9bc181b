"""Reads and compares the names of runtime releases, such as `LiteRT 1.4` and `TensorFlowLiteSwift 2.17`."""

import re
from typing import Literal

Version = tuple[int, int]

# LiteRT restarted the version numbers. This maps a LiteRT release to the newest TensorFlow Lite release whose op
# versions it supports in full. An entry also holds for later LiteRT releases, up to the next entry.
_TFLITE_IN_LITERT: dict[Version, Version] = {(1, 0): (2, 17), (1, 1): (2, 19), (2, 1): (2, 20), (2, 2): (2, 23)}
_RUNTIME = re.compile(r"(?P<library>\D*)(?P<major>\d{1,3})\.(?P<minor>\d{1,3})(?:\.(?P<patch>\d{1,4}))?")
_MIN_UNNAMED_VERSION = (2, 5)  # a lower version without a library's name could be either library's


def tflite_version(runtime: str) -> Version:
    """Returns the TensorFlow Lite version that is equivalent to a runtime's name or to a Maven coordinate."""
    release = _parse(runtime)
    if release is None:
        raise ValueError(f"{runtime!r} is not a runtime. Write it like 'LiteRT 1.4' or 'TensorFlowLite 2.17'.")
    library, version = release
    if library == "tflite":
        return version
    return _TFLITE_IN_LITERT[max((line for line in _TFLITE_IN_LITERT if line <= version), default=(1, 0))]


def is_same_release(first: str, second: str) -> bool:
    """Ignores patch numbers. A name without a version, such as a nightly build's, never matches."""
    return _parse(first) is not None and _parse(first) == _parse(second)


def is_at_least(runtime: str, release: str) -> bool:
    """Returns whether `runtime` has everything that `release` has. Each may name TensorFlow Lite or LiteRT."""
    actual, required = _parse(runtime), _parse(release)
    assert actual and required, (runtime, release)
    (library, version), (required_library, required_version) = actual, required
    if library == required_library:
        return version >= required_version
    if library == "litert":
        return tflite_version(runtime) >= required_version
    # A LiteRT release has more than its equivalent TensorFlow Lite, so only a later TensorFlow Lite has all of it.
    return version > tflite_version(release)


def uses_compiled_model(runtime: str | None) -> bool:
    """Returns whether an Android app on this runtime uses LiteRT 2's CompiledModel instead of the Interpreter."""
    return (release := _parse(runtime or "")) is not None and release[0] == "litert" and release[1] >= (2, 0)


def full_version(runtime: str) -> tuple[int, int, int]:
    """Returns the version in three parts, as packages are numbered: `LiteRT 2.3` gives (2, 3, 0)."""
    match = _RUNTIME.fullmatch(runtime.lower())
    assert match, runtime
    return int(match["major"]), int(match["minor"]), int(match["patch"] or 0)


def _parse(runtime: str) -> tuple[Literal["litert", "tflite"], Version] | None:
    if match := _RUNTIME.fullmatch(runtime.lower()):
        library, version = match["library"], (int(match["major"]), int(match["minor"]))
        if "litert" in library:
            return "litert", version
        if "tensorflow" in library or "tflite" in library or (not library and version >= _MIN_UNNAMED_VERSION):
            return "tflite", version
    return None
