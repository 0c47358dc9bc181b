"""Loads an ONNX file. onnx2tf converts it in child/, and ONNX Runtime gives the answers that it is judged against."""

from pathlib import Path
from typing import TYPE_CHECKING

from litepick.core.errors import ConfigError
from litepick.sources.onnx.files import is_onnx
from litepick.sources.onnx.installation import what_to_install

if TYPE_CHECKING:
    from litepick.config.model import ModelSettings
    from litepick.sources.base import SourceModel
    from litepick.sources.origin import Origin


def recognizes(path: Path) -> bool:
    return is_onnx(path)


def load(origin: "Origin", settings: "ModelSettings", scratch: Path) -> "SourceModel":
    if steps := what_to_install(settings.python):
        raise ConfigError(steps)
    from litepick.sources.onnx.model import OnnxModel

    return OnnxModel(origin, settings)
