"""XNNPACK, the CPU delegate that every runtime applies by default."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from litepick.backends.backend import Flags
from litepick.backends.cpu import Cpu
from litepick.records.names import Options, Platform

if TYPE_CHECKING:
    from litepick.records.artifact import Artifact


class Xnnpack(Cpu):
    title = "XNNPACK"
    rank = 10
    color = "#0072b2"
    partitions_graph = True
    tool_name = "XNNPACK"
    tool_kernel = "TfLiteXNNPackDelegate"
    compiled_model_kernels = {tool_kernel: None}
    compiled_model_lacks = ("allow_fp16",)

    def requires(
        self, platform: Platform, options: Options, artifact: Artifact, api_levels: Collection[int] = ()
    ) -> Options:
        return {"native_api": True} if self.native_api_reason(options) else {}

    def native_api_reason(self, options: Options) -> str | None:
        # A file can also ask for fp16 in its metadata, which works with every API and needs no option.
        return "the Java and Swift APIs have no option that forces XNNPACK to fp16" if self.uses_fp16(options) else None

    def tool_flags(self, options: Options) -> Flags:
        return {"xnnpack_force_fp16": options["allow_fp16"] or None}


BACKEND = Xnnpack()
