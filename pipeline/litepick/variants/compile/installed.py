"""Finds out which chip makers' compilers this machine has. It imports none, because `configure` asks on every run."""

import os
import platform
import sys
from collections.abc import Iterable
from importlib.util import find_spec

from litepick.records.chips import GOOGLE, MEDIATEK, QUALCOMM, maker_of

GOOGLE_LIBRARIES = "GOOGLE_TENSOR_COMPILER_LIB"  # LiteRT's own name for it

_PACKAGES = {
    QUALCOMM: ("onnxruntime_qnn", "onnxruntime", "onnx"),
    MEDIATEK: ("ai_edge_litert_sdk_mediatek",),
    GOOGLE: ("ai_edge_litert_sdk_google_tensor",),
}
_HOW_TO_GET = {
    QUALCOMM: "Read its licence in litepick's docs/npu.md, then run `pip install 'litepick[qualcomm]'`",
    MEDIATEK: "Install ai-edge-litert-sdk-mediatek, which downloads it from MediaTek",
    GOOGLE: f"Install ai-edge-litert-sdk-google-tensor, or set {GOOGLE_LIBRARIES} to the folder of the Tensor SDK",
}


def what_is_missing(soc: str) -> str | None:
    """Returns why nothing can be compiled for this chip here, with the remedy, or None if nothing is missing."""
    maker = maker_of(soc)
    if maker is None:
        return (
            f"There is no compiler for {soc!r}: litepick drives Qualcomm's, MediaTek's and Google Tensor's. "
            "Name a chip as `adb shell getprop ro.soc.model` does, like SM8650, MT6991 or Tensor G5."
        )
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return f"{maker.name}'s NPU compiler runs only on Linux on x86-64."
    if all(map(find_spec, _PACKAGES[maker])) or (maker is GOOGLE and os.environ.get(GOOGLE_LIBRARIES)):
        return None
    return f"{maker.name}'s NPU compiler is not installed. {_HOW_TO_GET[maker]}."


def without_compiler(socs: Iterable[str]) -> list[str]:
    """Returns the chips whose maker litepick knows, but whose compiler this machine cannot run."""
    return [soc for soc in socs if maker_of(soc) and what_is_missing(soc)]
