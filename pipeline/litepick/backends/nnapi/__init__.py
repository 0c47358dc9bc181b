"""The NNAPI delegate, which hands nodes to the phone maker's drivers."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from litepick.backends.backend import DEFAULT_API_LEVEL, Backend, Flags, ToolLog
from litepick.records.names import Options, Platform

if TYPE_CHECKING:
    from litepick.records.artifact import Artifact
    from litepick.records.measurement import Device

MIN_API_LEVEL = 27
MIN_API_LEVEL_WITH_ACCELERATORS = 29  # from this level on, an app can choose an accelerator and rule out the CPU
# This is Android's CPU implementation of NNAPI. It reports full delegation while the CPU does the work.
CPU_DRIVER = "nnapi-reference"


class Nnapi(Backend):
    title = "NNAPI"
    rank = 70
    platforms = ("android",)
    color = "#009e73"
    device_specific = "NNAPI drivers differ too much to trust on phones that nobody measured"
    coverage_options = ("max_partitions",)
    caches_compilation = True
    tool_name = "NNAPI"
    tool_kernel = "TfLiteNnapiDelegate"
    tool_listing_flags = {"use_nnapi": True}

    def option_words(self, options: Options) -> list[str]:
        accelerator, words = self.named_hardware(options), super().option_words(options)
        return [accelerator, *words] if accelerator else words

    def options_on(self, device: Device | None, options: Options) -> list[Options]:
        if options.get("accelerator") != "each":
            return [options]
        names = [name for name in device.nnapi_accelerators if name != CPU_DRIVER] if device else [None]
        return [{**options, "accelerator": name} for name in names]

    def named_hardware(self, options: Options) -> str | None:
        return str(options["accelerator"]) if options.get("accelerator") else None

    def requires(
        self, platform: Platform, options: Options, artifact: Artifact, api_levels: Collection[int] = ()
    ) -> Options:
        # NNAPI takes fewer nodes at older API levels, so the step starts at the lowest level that was timed or assumed.
        # It ends at the default level, after which NNAPI is deprecated, unless a newer phone measured a gain from it.
        levels = [level for level in api_levels if level] or [DEFAULT_API_LEVEL]
        return {
            "min_api": max(min(levels), MIN_API_LEVEL_WITH_ACCELERATORS),
            "max_api": max(DEFAULT_API_LEVEL, *levels),
        }

    def runtime_refusal(self, platform: Platform, compiled_model: bool) -> str | None:
        return "LiteRT 2 has no NNAPI (runtime.android); its successor is `npu`" if compiled_model else None

    def tool_flags(self, options: Options) -> Flags:
        return {
            "use_nnapi": True,
            "nnapi_accelerator_name": options["accelerator"],
            "disable_nnapi_cpu": True,
            "nnapi_allow_fp16": options["allow_fp16"] or None,
            "nnapi_execution_preference": options["execution_preference"],
            "max_delegated_partitions": options["max_partitions"],
        }

    def tool_cannot_try(self, device: Device) -> str | None:
        if (device.api_level or 0) < MIN_API_LEVEL_WITH_ACCELERATORS:
            return f"before API {MIN_API_LEVEL_WITH_ACCELERATORS}, NNAPI cannot be kept off the CPU"
        return None

    def hardware_in(self, log: ToolLog) -> list[str]:
        return [name for name in log.accelerators or [] if name != CPU_DRIVER]

    def log_objection(self, log: ToolLog) -> str | None:
        if log.accelerators is None:
            return "the log lists no NNAPI accelerator, so the CPU may have done the work"
        if log.find(rf"NNAPI accelerator name: \[{CPU_DRIVER}\]|Disable NNAPI cpu: \[0\]") or not self.hardware_in(log):
            return f"NNAPI was free to use {CPU_DRIVER}, which is the CPU"
        return None


BACKEND = Nnapi()
