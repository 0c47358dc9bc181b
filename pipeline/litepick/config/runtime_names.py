"""Reads and compares the names of runtime releases, such as `LiteRT 1.4` and `TensorFlowLiteSwift 2.17`."""

import re
from typing import Literal

Version = tuple[int, int]

# LiteRT restarted its numbering. For each line: the newest TensorFlow Lite all of whose op versions it registers.
_TFLITE_IN_LITERT: dict[Version, Version] = {(1, 0): (2, 17), (1, 1): (2, 19), (2, 1): (2, 20), (2, 2): (2, 23)}
_RUNTIME = re.compile(r"(?P<library>\D*)(?P<major>\d{1,3})\.(?P<minor>\d{1,3})(?:\.(?P<patch>\d{1,4}))?")
_FIRST_UNAMBIGUOUS = (2, 5)  # a lower number with no name could be either library's


def tflite_version(runtime: str) -> Version:
    """The TensorFlow Lite version that `LiteRT 1.4`, `TensorFlowLiteSwift 2.17` or a Maven coordinate amounts to."""
    release = _release(runtime)
    if release is None:
        raise ValueError(f"{runtime!r} is not a runtime. Write it like 'LiteRT 1.4' or 'TensorFlowLite 2.17'.")
    library, version = release
    if library == "tflite":
        return version
    return _TFLITE_IN_LITERT[max((line for line in _TFLITE_IN_LITERT if line <= version), default=(1, 0))]


def is_same_release(first: str, second: str) -> bool:
    """Patch numbers aside. A name with no version, such as a nightly build's, is the same as nothing."""
    return _release(first) is not None and _release(first) == _release(second)


def is_at_least(runtime: str, release: str) -> bool:
    """Whether `runtime` has all that `release` has. Either may be a TensorFlow Lite or a LiteRT."""
    ours, theirs = _release(runtime), _release(release)
    assert ours and theirs, (runtime, release)
    if ours[0] == theirs[0]:
        return ours[1] >= theirs[1]
    # A LiteRT has more than the TensorFlow Lite that it counts as, so only a later TensorFlow Lite has it all.
    return tflite_version(runtime) >= theirs[1] if ours[0] == "litert" else ours[1] > tflite_version(release)


def uses_compiled_model(runtime: str | None) -> bool:
    """Whether an Android app on this runtime has LiteRT 2's CompiledModel in place of the Interpreter's delegates."""
    return (release := _release(runtime or "")) is not None and release[0] == "litert" and release[1] >= (2, 0)


def full_version(runtime: str) -> tuple[int, int, int]:
    """As its packages are numbered: `LiteRT 2.3` is 2.3.0."""
    found = _RUNTIME.fullmatch(runtime.lower())
    assert found, runtime
    return int(found["major"]), int(found["minor"]), int(found["patch"] or 0)


def _release(runtime: str) -> tuple[Literal["litert", "tflite"], Version] | None:
    if found := _RUNTIME.fullmatch(runtime.lower()):
        library, version = found["library"], (int(found["major"]), int(found["minor"]))
        if "litert" in library:
            return "litert", version
        if "tensorflow" in library or "tflite" in library or (not library and version >= _FIRST_UNAMBIGUOUS):
            return "tflite", version
    return None
