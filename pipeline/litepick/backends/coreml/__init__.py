"""The Core ML delegate, which runs parts of a .tflite on the Neural Engine."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from litepick.backends.backend import Backend, Flags, ToolLog
from litepick.records.names import Options, Platform

if TYPE_CHECKING:
    from litepick.records.artifact import Artifact


class CoreMl(Backend):
    title = "the Core ML delegate"
    rank = 50
    platforms = ("ios", "macos")
    color = "#009e73"
    trusted_untimed_on = ("ios",)
    coverage_options = ("coreml_version", "max_partitions", "min_nodes_per_partition")
    libraries = {"ios": ("TensorFlowLiteSwift/CoreML",)}
    tool_name = "COREML"
    tool_kernel = "TfLiteCoreMlDelegate"
    tool_counts = (r"CoreML delegate: (?P<taken>\d+) nodes delegated out of (?P<total>\d+) nodes",)

    def option_words(self, options: Options) -> list[str]:
        return []  # This delegate always computes in fp16, so that is not worth naming.

    def requires(
        self, platform: Platform, options: Options, artifact: Artifact, api_levels: Collection[int] = ()
    ) -> Options:
        return {"neural_engine": True}

    def loader_refusal(self, platform: Platform, options: Options) -> str | None:
        return None if platform == "ios" else "the Python loader has no Core ML delegate"

    def tool_flags(self, options: Options) -> Flags:
        return {
            "use_coreml": True,
            "coreml_version": options["coreml_version"],
            "max_delegated_partitions": options["max_partitions"],
            "min_nodes_per_partition": options["min_nodes_per_partition"],
        }

    def log_remarks(self, log: ToolLog) -> list[str]:
        return ["Core ML may run delegated nodes on the CPU, and does not say when it does."]


BACKEND = CoreMl()
