"""Finds the COCO annotations of a folder of pictures. It loads no numpy, since `configure` runs every time."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

# `init` copies the annotations that lie beside a folder into this subfolder of its copy.
COPIED_ANNOTATIONS = "litepick_annotations"

_ANNOTATIONS_FOLDER = "annotations"
_USUAL_NAME = re.compile(r"_?annotations(\.coco)?|instances(_.*)?|coco", re.IGNORECASE)
# A file is recognised by its start and its end, where one of COCO's lists begins or one of its entries stands.
_SNIFFED_BYTES = 2**17
_COCO_LIST = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
_COCO_ENTRY = re.compile(rb'"(file_name|category_id)"\s*:')


def annotation_files(samples: str | Path | None) -> list[Path]:
    """Returns the annotations inside the folder, or else those beside it. Other kinds of samples have none."""
    if samples is None or not Path(samples).is_dir():
        return []
    folder = Path(samples)
    return _annotations_inside(folder) or _chosen(_json_files_beside(folder), folder)


def annotations_beside(samples: str | Path | None) -> list[Path]:
    """Returns the annotations that apply to the folder although they are not in it."""
    if samples is None or not Path(samples).is_dir():
        return []
    folder = Path(samples)
    beside = _chosen(_json_files_beside(folder), folder)
    # Looking inside is left for last, since the folder may hold very many files.
    return [] if not beside or _annotations_inside(folder) else beside


def _annotations_inside(folder: Path) -> list[Path]:
    return _chosen((file for pattern in ("*", "*/*", "*/*/*") for file in _json_files(folder, pattern)), folder)


def _json_files_beside(folder: Path) -> Iterator[Path]:
    parent = Path(os.path.normpath(folder / os.pardir))
    yield from _json_files(parent, "*")
    yield from _json_files(parent / _ANNOTATIONS_FOLDER, "*")
    if parent.name.lower() == "images":  # as in images/val2017 beside annotations/
        yield from _json_files(parent.parent / _ANNOTATIONS_FOLDER, "*")


def _json_files(folder: Path, pattern: str) -> Iterator[Path]:
    for file in sorted(folder.glob(f"{pattern}.[jJ][sS][oO][nN]")):
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(folder).parts):
            yield file


def _chosen(candidates: Iterator[Path], folder: Path) -> list[Path]:
    """Returns the COCO files. Of those that COCO itself publishes, only the instances of this folder's split count."""
    files = [file for file in candidates if _USUAL_NAME.fullmatch(file.stem) or _looks_like_coco(file)]
    instances = {file: file.stem.removeprefix("instances_") for file in files if file.stem.startswith("instances_")}
    own_splits = [
        file
        for file, split in instances.items()
        if split == folder.name or (folder / split).is_dir() or (folder / "images" / split).is_dir()
    ]
    return own_splits or list(instances) or files


def _looks_like_coco(file: Path) -> bool:
    try:
        with file.open("rb") as opened:
            start = opened.read(_SNIFFED_BYTES)
            opened.seek(max(file.stat().st_size - _SNIFFED_BYTES, len(start)))
            text = (start + opened.read()).replace(b"\0", b"")  # without its zeros, UTF-16 reads as ASCII
    except OSError:
        return False
    return bool(_COCO_LIST.search(text) and _COCO_ENTRY.search(text))
