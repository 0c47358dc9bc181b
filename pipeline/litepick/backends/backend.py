"""Defines what the rest of litepick can ask about a delegate.

`litepick inspect` imports this module, so it must not import anything slow, such as pydantic.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Protocol, get_args

from litepick.records.coverage import GpuBackend
from litepick.records.names import Delegate, Format, Options, OptionValue, Platform

if TYPE_CHECKING:
    from litepick.records.artifact import Artifact, Precision
    from litepick.records.check import IndexEntry
    from litepick.records.manifest import ShippedArtifact
    from litepick.records.measurement import Device

DEFAULT_API_LEVEL = 34  # the Android API level that predictions assume
OPENCL_LIBRARIES = ("libOpenCL.so", "libOpenCL-car.so", "libOpenCL-pixel.so")  # the names that the GPU delegate tries

Flags = Mapping[str, OptionValue | float]


class ToolLog(Protocol):
    """The output of one run of `benchmark_model`."""

    @property
    def accelerators(self) -> list[str] | None: ...

    def find(self, pattern: str) -> re.Match[str] | None: ...


class Backend:
    """Describes one delegate.

    The defaults fit an accelerator that runs parts of a .tflite and leaves the other nodes on the CPU.
    """

    title: str  # its name as it appears in a sentence, such as "the GPU"
    rank: int  # higher if more can go wrong on an untested device; the lower rank wins a tie
    platforms: tuple[Platform, ...] = get_args(Platform)
    formats: tuple[Format, ...] = ("tflite",)
    color = "#8a929b"  # its color in the report's charts

    on_cpu = False
    on_gpu = False
    needs_compiled_file = False  # True if it runs only files compiled for a chip, which no other backend runs
    partitions_graph = True  # False if it always runs the whole model, so that no minimum coverage applies
    # On these platforms it may come first in a chain, with a float file, although nobody has timed it.
    trusted_untimed_on: tuple[Platform, ...] = ()
    lead_setting: str | None = None  # the setting under `policy` that puts it first in a chain
    device_specific: str | None = None  # the reason, if any, why a timing on one phone does not hold for another
    coverage_options: tuple[str, ...] = ()  # the options that change which nodes it takes

    @property
    def name(self) -> Delegate:
        """The name of the backend's package, which is also the name of its field in `DelegateSettings`."""
        return type(self).__module__.rpartition(".")[2]

    def runs(self, file_format: Format) -> bool:
        return file_format in self.formats

    def runs_file(self, file: Artifact | IndexEntry | ShippedArtifact) -> bool:
        return self.runs(file.format) and (file.soc is not None) == self.needs_compiled_file

    @property
    def runs_converted_model(self) -> bool:
        """Whether it has its own runtime and file format, so that its outputs must be checked against the source's."""
        return not self.runs("tflite")

    # Options

    def uses_fp16(self, options: Options, precision: Precision | None = "fp32") -> bool:
        """Whether it computes in half precision, with these options on a file of this precision."""
        return bool(options.get("allow_fp16"))

    def arithmetic(self, options: Options) -> tuple[OptionValue, ...]:
        """Returns a key that is equal for any two sets of options that give the same outputs."""
        return (self.uses_fp16(options),)

    def option_words(self, options: Options) -> list[str]:
        """Returns short phrases for the options that are worth naming in a sentence, such as "2 threads"."""
        return ["fp16 arithmetic"] if self.uses_fp16(options) else []

    def coverage_key(self, options: Options) -> str:
        """Returns a key that is equal for any two sets of options with which the delegate takes the same nodes."""
        return " ".join([self.name, *(f"{name}={options.get(name)}" for name in self.coverage_options)])

    def options_on(self, device: Device | None, options: Options) -> list[Options]:
        """Expands a configured set of options into the sets to try on a device. None stands for an unknown device."""
        return [options]

    def named_hardware(self, options: Options) -> str | None:
        """Returns the accelerator that the options ask for by name, if any. Other phones may not have it."""
        return None

    def stands_in_for(self, platform: Platform) -> Delegate:
        """Returns the delegate on `platform` whose accuracy can be judged by running this one on another machine."""
        return self.name

    # Running in the app

    def requires(
        self, platform: Platform, options: Options, artifact: Artifact, api_levels: Collection[int] = ()
    ) -> Options:
        """Returns the conditions that a loader checks before it tries a step on this delegate.

        `api_levels` are the Android API levels of the phones that timed the step and must be able to use it.
        """
        return {}

    def runtime_refusal(self, platform: Platform, compiled_model: bool) -> str | None:
        """Returns the reason why the app's runtime lacks this delegate, or None if it has it.

        `compiled_model` says whether that runtime is LiteRT 2, as `uses_compiled_model` tells.
        """
        return None

    def native_api_reason(self, options: Options) -> str | None:
        """Returns the reason why these options need the C or C++ API, or None if any app can set them."""
        return None

    def loader_refusal(self, platform: Platform, options: Options) -> str | None:
        """Returns any reason, other than `native_api_reason`, why the platform's loader would skip this step."""
        return None

    libraries: Mapping[Platform, tuple[str, ...]] = {}  # the libraries that an app needs besides the runtime
    compiled_model_libraries: tuple[str, ...] = ()  # these replace `libraries` on Android from LiteRT 2.3 on
    native_libraries: Mapping[Platform, tuple[str, ...]] = {}  # vendor libraries that an app must declare to load

    # Measuring with `benchmark_model`, which the names below call the tool

    tool_name: str | None = None  # the delegate's name in the tool's log
    tool_kernel: str | None = None  # the name of the node that replaces each partition
    # Patterns for the log lines in which the delegate counts its nodes, with groups named `taken`, `left` or `total`.
    tool_counts: tuple[str, ...] = ()
    caches_compilation = False  # True if the loaders make it cache what it compiles
    # These flags make the tool list the device's accelerators. If it lists none, the delegate cannot be tried.
    tool_listing_flags: Flags = {}

    def tool_flags(self, options: Options) -> Flags:
        """Returns the flags that select this delegate with these options.

        A flag whose value is None is left out. Use None for a default value, so that older builds of the tool, which do
        not know the flag, still work.
        """
        return {}

    def tool_flags_forcing(self, gpu_backend: GpuBackend) -> Flags:
        """Returns the extra flags that make the delegate use this GPU back end."""
        return {}

    def gpu_backend_in(self, log: ToolLog) -> GpuBackend | None:
        return None

    def tool_cannot_try(self, device: Device) -> str | None:
        """Returns the reason why no build of the tool can try the delegate on this device, or None if one can."""
        return None

    def hardware_in(self, log: ToolLog) -> list[str]:
        """Returns the accelerators that the log lists, without any that really run on the CPU."""
        return log.accelerators or []

    def log_objection(self, log: ToolLog) -> str | None:
        """Returns the reason why a run does not count even though the delegate was applied, or None if it counts."""
        return None

    def log_remarks(self, log: ToolLog) -> list[str]:
        """Returns warnings about the run, which are stored with its coverage."""
        return []

    # Measuring with LiteRT 2's `benchmark_model`

    # The names of the nodes that replace its partitions, each with the GPU back end that it indicates. A delegate that
    # has none cannot be tried with this tool.
    compiled_model_kernels: Mapping[str, GpuBackend | None] = {}
    compiled_model_lacks: tuple[str, ...] = ()  # options that neither this tool nor the Kotlin API can turn on

    def compiled_model_flags(self, options: Options, gpu_backend: GpuBackend | None = None) -> Flags:
        return {}
