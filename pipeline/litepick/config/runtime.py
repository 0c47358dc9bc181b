"""conf/runtime.yaml: the oldest runtime that the apps ship."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from litepick.config.base import Settings
from litepick.config.runtime_names import Version, full_version, tflite_version, uses_compiled_model
from litepick.records.chips import soc_model
from litepick.records.names import Platform

_SOC = re.compile(r"[A-Za-z][A-Za-z0-9 _-]{1,39}")
_MAX_SOCS = 32
_MIN_LITERT_FOR_NPU = (2, 3)  # this release's compiler makes the NPU files


def _checked_runtime(runtime: Any) -> str:
    if not isinstance(runtime, str):
        # YAML reads a bare 2.10 as the number 2.1.
        raise ValueError(f"{runtime!r} needs its library's name, like 'LiteRT 1.4' or 'TensorFlowLite 2.17'.")
    tflite_version(runtime.strip())
    return runtime.strip()


def _checked_socs(given: Any) -> list[str]:
    """Accepts a list of chips or a text with commas, and returns each chip once."""
    if given is None:
        return []
    names = given.split(",") if isinstance(given, str) else given
    for name in names if isinstance(names, list) else [names]:
        if not (isinstance(name, str) and _SOC.fullmatch(name.strip())):
            raise ValueError(
                f"{name!r} is not a chip. Write what `adb shell getprop ro.soc.model` prints, like SM8650."
            )
    if len(names) > _MAX_SOCS:
        raise ValueError(f"it names {len(names)} chips, and the limit is {_MAX_SOCS}.")
    return list({soc.casefold(): soc for soc in map(soc_model, names)}.values())


Runtime = Annotated[str, BeforeValidator(_checked_runtime)]


class RuntimeSettings(Settings):
    android: Runtime = "LiteRT 1.4"
    ios: Runtime = "TensorFlowLiteSwift 2.17"
    tested_forms: list[str] = []  # forms of quantized nodes that the user has seen both apps compute rightly
    socs: Annotated[list[str], BeforeValidator(_checked_socs)] = []
    simulate_s: Annotated[float, Field(gt=0, le=86400)] = 30

    @model_validator(mode="after")
    def _check_npu_runtime(self) -> Self:
        if self.socs and not (self.compiled_model and full_version(self.android) >= _MIN_LITERT_FOR_NPU):
            raise ValueError(
                f"socs needs LiteRT 2.3 or later, and android is {self.android!r}. Set runtime.android to LiteRT 2.3."
            )
        return self

    @property
    def by_platform(self) -> dict[Platform, str]:
        return {"android": self.android, "ios": self.ios}

    @property
    def compiled_model(self) -> bool:
        """This is true if the Android app uses LiteRT 2's CompiledModel."""
        return uses_compiled_model(self.android)

    @property
    def oldest(self) -> Version:
        """Returns the older of the two runtimes, as a TensorFlow Lite version. One file must run in both apps."""
        return min(tflite_version(self.android), tflite_version(self.ios))
