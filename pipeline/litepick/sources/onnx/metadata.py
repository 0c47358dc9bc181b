"""Reads what an ONNX model's metadata says about its use."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from litepick.records.card import ModelCard, PictureCard
from litepick.sources.onnx.files import metadata_of

# ONNX has no standard key for class names. Ultralytics writes the first of these.
_LABEL_KEYS = ("names", "labels", "classes", "class_names", "id2label")
_MAX_ENTRY_CHARACTERS = 2**21


def read_card(model: Path) -> ModelCard:
    metadata = metadata_of(model)
    labels = next(filter(None, (_class_names(metadata.get(key, "")) for key in _LABEL_KEYS)), None)
    return ModelCard(labels=labels, picture=_ultralytics_picture(metadata))


def _class_names(text: str) -> list[str] | None:
    """Reads a list of names, or a map to names from the numbers 0, 1, 2 and so on. Anything else gives None."""
    content = _literal(text)
    if isinstance(content, dict):
        by_number = {str(number): name for number, name in content.items()}
        content = [by_number.get(str(number)) for number in range(len(by_number))]
    return content if isinstance(content, list) and all(isinstance(name, str) for name in content) else None


def _ultralytics_picture(metadata: Mapping[str, str]) -> PictureCard | None:
    """Ultralytics' models take RGB from 0 to 1. A classifier gets the centre of a picture, and the others all of it."""
    if metadata.get("author") != "Ultralytics" or "task" not in metadata:
        return None
    match _literal(metadata.get("imgsz", "")):
        case [int(height), int(width)] if min(height, width) > 0:
            return PictureCard(size=(height, width), resize="crop" if metadata["task"] == "classify" else "pad")
        case _:
            return None


def _literal(text: str) -> object:
    """Parses JSON, or a value as Python prints it. It runs no code, and returns None for any other text."""
    if len(text) > _MAX_ENTRY_CHARACTERS:
        return None
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return None
