"""Reads what an ONNX model's metadata says about its use."""

import ast
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from litepick.records.card import ModelCard, PictureCard
from litepick.sources.onnx.files import metadata_of

# ONNX has no standard key for class names. Ultralytics writes the first of these.
_LABEL_KEYS = ("names", "labels", "classes", "class_names", "id2label")
_MAX_ENTRY_CHARACTERS = 2**21
_BOX_SIZE = 4


def read_card(model: Path, output_shapes: Sequence[list[int]] = ()) -> ModelCard:
    """`output_shapes` are those that the model states, with 0 for an open dimension. Only a detector needs them."""
    metadata = metadata_of(model)
    labels = next(filter(None, (_class_names(metadata.get(key, "")) for key in _LABEL_KEYS)), None)
    if metadata.get("author") != "Ultralytics" or "task" not in metadata:
        return ModelCard(labels=labels)
    form = _yolo_form(metadata, len(labels), output_shapes) if labels else None
    return ModelCard(labels=labels, picture=_ultralytics_picture(metadata), detector_form=form)


def _class_names(text: str) -> list[str] | None:
    """Reads a list of names, or a map to names from the numbers 0, 1, 2 and so on. Anything else gives None."""
    content = _literal(text)
    if isinstance(content, dict):
        by_number = {str(number): name for number, name in content.items()}
        content = [by_number.get(str(number)) for number in range(len(by_number))]
    return content if isinstance(content, list) and all(isinstance(name, str) for name in content) else None


def _ultralytics_picture(metadata: Mapping[str, str]) -> PictureCard | None:
    """Ultralytics' models take RGB from 0 to 1. A classifier gets the centre of a picture, and the others all of it."""
    match _literal(metadata.get("imgsz", "")):
        case [int(height), int(width)] if min(height, width) > 0:
            return PictureCard(size=(height, width), resize="crop" if metadata["task"] == "classify" else "pad")
        case _:
            return None


def _yolo_form(
    metadata: Mapping[str, str], class_count: int, output_shapes: Sequence[list[int]]
) -> Literal["yolov8", "end_to_end"] | None:
    """Returns a form only if the metadata and the output's shape both show it.

    Ultralytics also exports detectors of other forms, such as RT-DETR, with the same task.
    """
    if metadata["task"] != "detect":
        return None
    options = _literal(metadata.get("args", ""))
    gives_final_boxes = metadata.get("end2end") == "True" or (isinstance(options, dict) and options.get("nms"))
    match output_shapes:
        case [[0 | 1, _, width]] if gives_final_boxes and width == _BOX_SIZE + 2:  # a box, its score and its class
            return "end_to_end"
        case [[0 | 1, height, width]] if not gives_final_boxes and height == _BOX_SIZE + class_count != width:
            return "yolov8"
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
