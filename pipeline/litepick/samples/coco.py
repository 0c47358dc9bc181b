"""Reads a file of COCO annotations, and refuses one that is damaged or whose boxes lie outside their pictures."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from litepick.core.errors import SampleError
from litepick.core.files import read_text
from litepick.core.wording import BYTES_PER_MB

MAX_ANNOTATION_MB = 200
_MAX_OVERHANG = 0.05  # a box may reach past an edge by this share of the picture, as boxes drawn by hand do
_LISTS = ("images", "annotations", "categories")


class CocoBox(NamedTuple):
    category: str  # its name
    left: float
    top: float
    width: float
    height: float
    crowd: bool


@dataclass
class CocoPicture:
    file_name: str
    size: tuple[int, int] | None  # the width and height, if the file states them
    boxes: list[CocoBox] = field(default_factory=list)


class CocoFile(NamedTuple):
    path: Path
    pictures: list[CocoPicture]
    categories: dict[int, str]  # the names by their ids


def read_coco(path: Path) -> CocoFile:
    content = _parsed(path)
    try:
        categories = {int(entry["id"]): str(entry["name"]) for entry in content["categories"]}
        pictures = {str(entry["id"]): _picture(entry) for entry in content["images"]}
        boxes = [(str(entry["image_id"]), int(entry["category_id"]), *_box(entry)) for entry in content["annotations"]]
    except KeyError as error:
        raise SampleError(f"An entry in {path} has no {error}. Export the annotations again, as COCO boxes.") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise SampleError(f"An entry in {path} is malformed: {error}. Export it again, as COCO boxes.") from None
    if len(pictures) < len(content["images"]) or len(categories) < len(content["categories"]):
        raise SampleError(f"Two images or two categories in {path} have the same id. Give each its own.")
    for picture_id, category_id, (left, top, width, height), crowd in boxes:
        if picture_id not in pictures or category_id not in categories:
            missing = f"category {category_id}" if picture_id in pictures else f"image {picture_id}"
            raise SampleError(f"An annotation in {path} names the {missing}, which the file does not list. Add it.")
        pictures[picture_id].boxes.append(CocoBox(categories[category_id], left, top, width, height, crowd))
    if boxes and max(max(numbers) for _, _, numbers, _ in boxes) <= 1:
        raise SampleError(f"The boxes in {path} are all between 0 and 1. COCO gives them in pixels, so convert them.")
    # Roboflow adds a parent of all the other categories, which is no class of the model.
    parents = {entry.get("supercategory") for entry in content["categories"] if int(entry["id"]) != 0}
    if categories.get(0) in parents and all(category_id != 0 for _, category_id, _, _ in boxes):
        categories.pop(0, None)
    return CocoFile(path, list(pictures.values()), categories)


def require_inside(box: CocoBox, size: tuple[int, int], picture: CocoPicture, path: Path) -> None:
    extents = (box.left, box.width, size[0]), (box.top, box.height, size[1])
    for start, length, side in extents:
        slack = _MAX_OVERHANG * side + 1
        if length < 0 or start < -slack or start + length > side + slack:
            numbers = ", ".join(f"{number:g}" for number in (box.left, box.top, box.width, box.height))
            raise SampleError(
                f"The box [{numbers}] in {path} does not lie inside {picture.file_name!r}, which is {size[0]} by "
                f"{size[1]} pixels. A COCO box is [left, top, width, height], in pixels of that picture."
            )


def _parsed(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_ANNOTATION_MB * BYTES_PER_MB:
            raise SampleError(f"{path} is over the limit of {MAX_ANNOTATION_MB} MB. Annotate a few thousand pictures.")
        content = json.loads(read_text(path))
    except OSError as error:
        raise SampleError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise SampleError(f"{path} is not valid JSON: {error}. Export the annotations again.") from error
    if not isinstance(content, dict) or not all(isinstance(content.get(name), list) for name in _LISTS):
        raise SampleError(
            f"{path} is not in COCO's format, which has the lists images, annotations and categories. Export it as "
            "COCO, or move it away from the pictures."
        )
    return content


def _picture(entry: dict[str, Any]) -> CocoPicture:
    width, height = (int(float(entry.get(side) or 0)) for side in ("width", "height"))
    return CocoPicture(str(entry["file_name"]), (width, height) if width and height else None)


def _box(entry: dict[str, Any]) -> tuple[list[float], bool]:
    """Returns an annotation's four numbers, and whether it marks a crowd."""
    numbers = [float(number) for number in entry["bbox"]]
    if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
        raise ValueError("its bbox is not four numbers")
    return numbers, bool(int(entry.get("iscrowd") or 0))
