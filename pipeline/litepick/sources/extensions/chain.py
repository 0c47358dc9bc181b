"""Loads a source, with the extensions that its card or the settings ask for."""

from collections.abc import Callable
from pathlib import Path

from litepick.config.model import ModelSettings
from litepick.records.source import SourceFormat
from litepick.sources.base import SourceModel
from litepick.sources.extensions.detection.model import add_box_decoding
from litepick.sources.extensions.pooling import add_pooling
from litepick.sources.extensions.spectrogram import add_spectrogram
from litepick.sources.extensions.tokenizer import add_tokenizer
from litepick.sources.kinds import KINDS
from litepick.sources.origin import Origin

# Each returns the model that it is given if it has nothing to add.
_EXTENSIONS: tuple[Callable[[SourceModel, ModelSettings], SourceModel], ...] = (
    add_tokenizer,
    add_spectrogram,
    add_pooling,
    add_box_decoding,
)


def load_extended(source_format: SourceFormat, origin: Origin, settings: ModelSettings, scratch: Path) -> SourceModel:
    model = KINDS[source_format].load(origin, settings, scratch)
    for extend in _EXTENSIONS:
        model = extend(model, settings)
    return model
