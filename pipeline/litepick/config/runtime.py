"""conf/runtime.yaml: the oldest runtime that the apps ship."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from litepick.config.base import Settings
from litepick.records.chips import soc_model
from litepick.records.names import Platform

Version = tuple[int, int]

# LiteRT restarted its numbering. For each line: the newest TensorFlow Lite all of whose op versions it registers.
_TFLITE_IN_LITERT: dict[Version, Version] = {(1, 0): (2, 17), (1, 1): (2, 19), (2, 1): (2, 20), (2, 2): (2, 23)}
_RUNTIME = re.compile(r"(?P<library>\D*)(?P<major>\d{1,3})\.(?P<minor>\d{1,3})(?:\.(?P<patch>\d{1,4}))?")
_SOC = re.compile(r"[A-Za-z][A-Za-z0-9 _-]{1,39}")
_MOST_SOCS = 32
_FIRST_WITH_NPU = (2, 3)  # of LiteRT: the release whose compiler makes the files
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


def _checked(runtime: Any) -> str:
    if not isinstance(runtime, str):
        # YAML reads a bare 2.10 as the number 2.1.
        raise ValueError(f"{runtime!r} needs its library's name, like 'LiteRT 1.4' or 'TensorFlowLite 2.17'.")
    tflite_version(runtime.strip())
    return runtime.strip()


def _socs(given: Any) -> list[str]:
    names = given.split(",") if isinstance(given, str) else [] if given is None else given
    for name in names if isinstance(names, list) else [names]:
        if not (isinstance(name, str) and _SOC.fullmatch(name.strip())):
            raise ValueError(
                f"{name!r} is not a chip. Write what `adb shell getprop ro.soc.model` prints, like SM8650."
            )
    if len(names) > _MOST_SOCS:
        raise ValueError(f"it names {len(names)} chips, and the limit is {_MOST_SOCS}.")
    return list({soc.casefold(): soc for soc in map(soc_model, names)}.values())


Runtime = Annotated[str, BeforeValidator(_checked)]


class RuntimeSettings(Settings):
    android: Runtime = "LiteRT 1.4"
    ios: Runtime = "TensorFlowLiteSwift 2.17"
    socs: Annotated[list[str], BeforeValidator(_socs)] = []
    simulate_s: Annotated[float, Field(gt=0, le=86400)] = 30

    @model_validator(mode="after")
    def _check_npu_runtime(self) -> Self:
        if self.socs and not (self.compiled_model and full_version(self.android) >= _FIRST_WITH_NPU):
            raise ValueError(
                f"socs needs LiteRT 2.3 or later, and android is {self.android!r}. Set runtime.android to LiteRT 2.3."
            )
        return self

    @property
    def by_platform(self) -> dict[Platform, str]:
        return {"android": self.android, "ios": self.ios}

    @property
    def compiled_model(self) -> bool:
        """Whether the Android app uses CompiledModel."""
        return uses_compiled_model(self.android)

    @property
    def oldest(self) -> Version:
        """As a TensorFlow Lite version. One file serves both apps, so it is built for the older runtime."""
        return min(tflite_version(self.android), tflite_version(self.ios))
