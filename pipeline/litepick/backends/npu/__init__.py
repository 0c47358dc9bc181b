"""A phone's NPU under LiteRT 2. It runs a file that was compiled for one chip, so it has no coverage rules."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from litepick.backends.backend import Backend, Flags
from litepick.records.chips import maker_of
from litepick.records.coverage import GpuBackend
from litepick.records.names import Options, Platform

if TYPE_CHECKING:
    from litepick.records.artifact import Artifact, Precision
    from litepick.records.measurement import Device

_MIN_API_LEVEL = 31  # the first level at which an app can ask which chip the phone has


class Npu(Backend):
    title = "the NPU"
    rank = 80
    platforms = ("android",)
    color = "#56b4e9"
    needs_compiled_file = True
    device_specific = "a compiled file runs on its own chip alone"
    compiled_model_kernels = {"DispatchDelegate": None}

    def uses_fp16(self, options: Options, precision: Precision | None = None) -> bool:
        """Whether the file computes in floats, which an NPU always runs in fp16, whatever the options are."""
        return precision in ("fp32", "fp16", "dynamic")

    def requires(
        self, platform: Platform, options: Options, artifact: Artifact, api_levels: Collection[int] = ()
    ) -> Options:
        maker = maker_of(artifact.soc or "")
        # A chip maker's runtime refuses a file from a compiler that is newer than itself.
        runtime: Options = {"npu_runtime": artifact.compiler} if artifact.compiler else {}
        return {"min_api": maker.min_api if maker else _MIN_API_LEVEL, "soc_model": artifact.soc, **runtime}

    def runtime_refusal(self, platform: Platform, compiled_model: bool) -> str | None:
        return None if compiled_model else "the NPU needs runtime.android: LiteRT 2.3"

    def tool_flags(self, options: Options) -> Flags:
        return {"use_npu": True}

    def compiled_model_flags(self, options: Options, gpu_backend: GpuBackend | None = None) -> Flags:
        # No compiler plugin is given, so the tool cannot compile on the phone and time a file that will not ship.
        return {"use_npu": True}

    def tool_cannot_try(self, device: Device) -> str | None:
        return None if device.soc_model else "the phone does not name its chip"


BACKEND = Npu()
