"""Loads a `torch.export` archive. PyTorch is imported only by child/, in a process of its own."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from litepick.config.model import ModelSettings
    from litepick.sources.base import SourceModel
    from litepick.sources.origin import Origin

LIBRARIES = ("torch", "litert-torch", "litert-converter")


def recognizes(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (OSError, zipfile.BadZipFile, NotImplementedError, ValueError):
        return False
    # The second is the layout of PyTorch 2.7 and older, which `load` explains.
    return any(name.endswith(("/archive_format", "serialized_exported_program.json")) for name in names)


def load(origin: "Origin", settings: "ModelSettings", scratch: Path) -> "SourceModel":
    from litepick.sources.pytorch.model import TorchModel

    return TorchModel(origin, settings, scratch)
