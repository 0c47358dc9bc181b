"""Loads a SavedModel folder of TensorFlow 1 or 2."""

from pathlib import Path

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.sources.base import SourceModel
from litepick.sources.loading import import_tensorflow
from litepick.sources.origin import Origin

_GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")


def recognizes(path: Path) -> bool:
    if path.name in _GRAPH_FILES and path.is_file():
        raise ModelError(f"{path} is one part of a SavedModel. Give its folder, {path.parent}.")
    return any((path / name).is_file() for name in _GRAPH_FILES)


def load(origin: Origin, settings: ModelSettings, scratch: Path) -> SourceModel:
    import_tensorflow()
    from litepick.sources.saved_model.loader import load_saved_model

    return load_saved_model(origin, settings)
