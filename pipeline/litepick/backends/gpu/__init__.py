"""The GPU delegate on Android, and LiteRT's GPU accelerator on a computer."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from litepick.backends.backend import OPENCL_LIBRARIES, Backend, Flags, ToolLog
from litepick.records.coverage import GpuBackend
from litepick.records.names import Delegate, Options, Platform

if TYPE_CHECKING:
    from litepick.records.artifact import Artifact
    from litepick.records.measurement import Device

_MIN_API_LEVEL = 21


class Gpu(Backend):
    title = "the GPU"
    rank = 40
    platforms = ("android", "linux", "macos")
    color = "#d55e00"
    on_gpu = True
    libraries = {"android": ("litert-gpu", "litert-gpu-api")}
    compiled_model_libraries = ("litert-gpu",)
    # From Android 12 on, an app can load only the vendor libraries that it declares. Without these, the delegate
    # falls back to OpenGL.
    native_libraries = {"android": OPENCL_LIBRARIES}
    caches_compilation = True
    tool_name = "GPU"
    tool_kernel = "TfLiteGpuDelegateV2"
    tool_counts = (
        r"(?:First )?(?P<taken>\d+) operations will run on the GPU, and the remaining (?P<left>\d+) ",
        r"No operations will run on the GPU, and all (?P<total>\d+) ",
    )
    compiled_model_kernels = {
        "LITERT_CL": "opencl",
        "LITERT_OPENGL": "opengl",
        "LITERT_WEBGPU": None,
        "LITERT_VULKAN": None,
    }
    compiled_model_lacks = ("sustained_speed",)

    def stands_in_for(self, platform: Platform) -> Delegate:
        return "metal" if platform == "ios" else self.name

    def requires(
        self, platform: Platform, options: Options, artifact: Artifact, api_levels: Collection[int] = ()
    ) -> Options:
        return {"min_api": _MIN_API_LEVEL} if platform == "android" else {}

    def loader_refusal(self, platform: Platform, options: Options) -> str | None:
        if platform != "android" and options.get("sustained_speed"):
            return "the Python loader cannot set sustained_speed"
        return None

    def tool_flags(self, options: Options) -> Flags:
        return {
            "use_gpu": True,
            "gpu_precision_loss_allowed": options["allow_fp16"],
            "gpu_inference_for_sustained_speed": options["sustained_speed"] or None,
        }

    def tool_flags_forcing(self, gpu_backend: GpuBackend) -> Flags:
        return {"gpu_backend": "cl" if gpu_backend == "opencl" else "gl"}

    def gpu_backend_in(self, log: ToolLog) -> GpuBackend | None:
        if log.find("Falling back to OpenGL|Initialized OpenGL-based"):
            return "opengl"
        return "opencl" if log.find("Initialized OpenCL-based") else None

    def tool_cannot_try(self, device: Device) -> str | None:
        return "on a Mac, benchmark_model's GPU delegate is `metal`" if device.platform == "macos" else None

    def log_remarks(self, log: ToolLog) -> list[str]:
        on_opengl = self.gpu_backend_in(log) == "opengl"
        return ["OpenCL is not available to apps there, so the GPU delegate ran on OpenGL."] if on_opengl else []

    def compiled_model_flags(self, options: Options, gpu_backend: GpuBackend | None = None) -> Flags:
        # No flag forces OpenCL, but the accelerator tries it first anyway.
        forced = {"gpu_backend": "opengl"} if gpu_backend == "opengl" else {}
        return {"use_gpu": True, "gpu-precision": "fp16" if self.uses_fp16(options) else "fp32", **forced}


BACKEND = Gpu()
