"""Finds the model that `model.path` names, on disk, in MLflow or on the Hugging Face hub."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from litepick.config.model import ModelSettings
from litepick.sources import registry
from litepick.sources.hub import is_hub_name, repository

_MAX_NAME_CHARACTERS = 100


@dataclass(frozen=True)
class Origin:
    path: Path
    label: str  # what messages call it: the path or URI that the user gave
    name: str  # for the files that are built from it
    pickles: tuple[Path, ...] = ()  # the custom objects that MLflow stored beside it


def locate(settings: ModelSettings, scratch: Path) -> Origin:
    if is_hub_name(settings.path):
        hub_name = repository.HubName.parse(settings.path)
        path = repository.download(settings, scratch / "download")
        return Origin(path, hub_name.label, file_name(settings.name or hub_name.repository.rpartition("/")[2]))
    if not registry.is_model_uri(settings.path):
        path = Path(settings.path)
        return Origin(path, settings.path, file_name(settings.name or path.absolute().stem))
    path, pickles = registry.download(settings.path, scratch / "download", settings.timeout_s)
    name = file_name(settings.name or registry.model_name(settings.path))
    return Origin(path, settings.path, name, pickles)


def file_name(text: str) -> str:
    """Keeps only ASCII letters, digits, `_` and `-`, which are safe in an app's assets, in a shell and in Xcode."""
    plain = unicodedata.normalize("NFKD", text)
    unaccented = "".join(letter for letter in plain if not unicodedata.combining(letter))
    return re.sub(r"[^A-Za-z0-9_-]+", "_", unaccented).strip("_-")[:_MAX_NAME_CHARACTERS] or "model"
