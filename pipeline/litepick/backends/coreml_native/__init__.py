"""Apple's own Core ML runtime, which runs a converted model instead of a .tflite."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from litepick.backends.backend import Backend
from litepick.records.names import Options, OptionValue, Platform

if TYPE_CHECKING:
    from litepick.records.artifact import Artifact, Precision

_FIRST_IOS_WITH_CPU_AND_NE = 16
# The macOS version that matches each iOS version. From version 26 on, the two have the same number.
_MACOS_BY_IOS = {11: "10.13", 12: "10.14", 13: "10.15", 14: "11.0", 15: "12.0", 16: "13.0", 17: "14.0", 18: "15.0"}


class CoreMlNative(Backend):
    title = "native Core ML"
    rank = 60
    platforms = ("ios", "macos")
    formats = ("mlmodel", "mlpackage")
    color = "#cc79a7"
    partitions_graph = False
    lead_setting = "coreml_native_first"

    def uses_fp16(self, options: Options, precision: Precision | None = "fp32") -> bool:
        return super().uses_fp16(options) or precision != "fp32"

    def arithmetic(self, options: Options) -> tuple[OptionValue, ...]:
        return (*super().arithmetic(options), options.get("compute_units"))

    def option_words(self, options: Options) -> list[str]:
        return [str(options["compute_units"])] if options.get("compute_units") else []

    def requires(
        self, platform: Platform, options: Options, artifact: Artifact, api_levels: Collection[int] = ()
    ) -> Options:
        min_ios = int((artifact.min_runtime or "0").partition(".")[0])
        if options.get("compute_units") == "cpu_and_ne":
            min_ios = max(min_ios, _FIRST_IOS_WITH_CPU_AND_NE)
        if not min_ios:
            return {}
        return {"min_os": _MACOS_BY_IOS.get(min_ios, f"{min_ios}.0") if platform == "macos" else f"{min_ios}.0"}

    def loader_refusal(self, platform: Platform, options: Options) -> str | None:
        return None if platform == "ios" else "the Python loader cannot run a Core ML model"


BACKEND = CoreMlNative()
