"""Reads class names from the user's file or from a .tflite's metadata."""

import json
import re
from pathlib import Path

from litepick.core.errors import ConfigError
from litepick.core.files import decode_text, read_text
from litepick.core.wording import listed
from litepick.records.source import TensorSpec
from litepick.tflite.metadata import label_files
from litepick.tflite.reader import read_graph

MAX_LABEL_FILE_BYTES = 16 * 2**20
_SEPARATOR = r"(?:\s*[:,;|=]\s*|[.)]\s+|\s+-\s+|\s+)"
_NUMBERED_LINES = (
    re.compile(rf"""["']?(?P<number>[0-9]{{1,9}})["']?{_SEPARATOR}(?P<name>\S.*)"""),
    re.compile(rf"""(?P<name>.{{0,200}}?\S){_SEPARATOR}["']?(?P<number>[0-9]{{1,9}})["']?"""),
)
_QUOTED = re.compile(r"""(["'])(.*)\1|\u201c(.*)\u201d""")
_HEADER = re.compile(r"(?:[\W_]*(?:class(?:es)?|labels?|names?|category|display|id|index|idx|number)(?![a-z]))+\W*")
_INVISIBLE = str.maketrans("\xa0", " ", "\x1a\ufeff")
# A file counts as numbered only if most lines have a number, the names differ without it, and few numbers are unused.
_MIN_NUMBERED_SHARE = 0.7
_MIN_DISTINCT_SHARE = 0.9  # ImageNet repeats a few names
_MAX_NUMBERS_PER_NAME = 1.5


def read_labels(path: Path) -> list[str]:
    """Reads a JSON file, or a text file with one name per line. The lines may be numbered. Blank lines are skipped."""
    if not path.is_file() or path.stat().st_size > MAX_LABEL_FILE_BYTES:
        raise ConfigError(
            f"model.labels: {path} is not a file of at most {MAX_LABEL_FILE_BYTES >> 20} MB. Check the path."
        )
    text = read_text(path)
    if "\0" in text:
        raise ConfigError(f"model.labels: {path} is not text. Save it in UTF-8, with one class name per line.")
    cleaned = (line.translate(_INVISIBLE).strip().rstrip(",; \t") for line in text.split("\n"))
    lines = list(filter(None, cleaned))
    is_json = path.suffix.lower() == ".json" or re.match(r'\s*[\[{]\s*"', text)
    names = _from_json(text, path) if is_json else _without_numbers(lines, path)
    if not names:
        raise ConfigError(f"model.labels: {path} is empty. Write one class name per line.")
    return names


def labels_that_fit(names: list[str], outputs: list[TensorSpec]) -> tuple[list[str] | None, list[str]]:
    """Returns the class names to publish, or None, and any warnings.

    A list that clearly does not fit the outputs is dropped, since one missing name would shift all those after it.
    """
    sizes = [[size for size in output.shape[1:] or output.shape if size > 1] for output in outputs]
    every_size = {size for shape in sizes for size in shape}
    if len(names) in every_size or not every_size:
        return names, []
    if len(names) - 1 in every_size and _HEADER.fullmatch(names[0].lower()):
        return names[1:], []
    shown = listed(f"{output.name!r} {output.shape}" for output in outputs)
    problem = f"The {len(names)} class names (model.labels) do not fit the model's {shown}"
    # A detector's output may hold its boxes beside the classes, or give each class as a number.
    is_one_vector = len(sizes) == 1 and len(sizes[0]) == 1
    is_off_by_one = not every_size.isdisjoint((len(names) - 1, len(names) + 1))
    if is_one_vector or (is_off_by_one and not any(shape[-1:] == [4] and len(shape) == 2 for shape in sizes)):
        return None, [f"{problem}, so the manifest names no classes. Write one per line, for a background class too."]
    return names, [f"{problem}."] if len(outputs) == 1 else []


def _without_numbers(lines: list[str], path: Path) -> list[str]:
    """Strips the class numbers from lines such as `0 cat`, `1. dog` or `cat,0`, and orders the names by them.

    In a list such as `1 star`, `2 stars`, the numbers are part of the names and stay.
    """
    body = lines[1:] if len(lines) > 1 and _HEADER.fullmatch(lines[0].lower()) else lines
    if body and body[0].startswith("{") and body[-1].endswith("}"):  # ImageNet's list often comes as a Python dict
        body = list(filter(None, (line.strip("{} ") for line in body)))
    for pattern in _NUMBERED_LINES:
        matches = [match for line in body if (match := pattern.fullmatch(line))]
        names = {int(match["number"]): _unquoted(match["name"]) for match in matches}
        stems = {name.removesuffix("s") for name in names.values()}
        if len(names) < max(2, _MIN_NUMBERED_SHARE * len(body)) or len(stems) < _MIN_DISTINCT_SHARE * len(names):
            continue
        first, last = min(names), max(names)
        if first > 1 or last > _MAX_NUMBERS_PER_NAME * len(body):
            continue
        if len(names) < len(body):
            stray = next((line for line in body if not pattern.fullmatch(line)), None)
            problem = f"{stray!r} has none" if stray else "two have the same one"
            raise ConfigError(f"model.labels: most lines of {path} have a class number, but {problem}. Mend that line.")
        if first == 1 and last > len(names):
            raise ConfigError(
                f"model.labels: the numbers in {path} start at 1 and have gaps, so it is unclear which class is the "
                "model's 0. Number them from 0, as the model does."
            )
        # An unused number keeps its place, as in COCO's list.
        return [names.get(number, "") for number in range(first, last + 1)]
    return [_unquoted(line) for line in lines]


def _unquoted(name: str) -> str:
    return (match[2] or match[3] or "").strip() if (match := _QUOTED.fullmatch(name)) else name


def _from_json(text: str, path: Path) -> list[str]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        content = None
    if isinstance(content, dict) and all(isinstance(value, int) for value in content.values()):
        content = _in_order({str(number): name for name, number in content.items()})  # Keras's class_indices
    elif isinstance(content, dict):
        content = _in_order(content)
    if not content or not isinstance(content, list) or not all(isinstance(name, str) for name in content):
        raise ConfigError(
            f"model.labels: {path} is not a JSON list of names, or a map between names and numbers from 0. "
            "Write one class name per line in a .txt file."
        )
    return content


def _in_order(numbered: dict[str, str]) -> list[str]:
    """Returns the names in the order of their numbers, or an empty list unless those run from 0 with no gap."""
    numbers = [str(number) for number in range(len(numbered))]
    return [numbered[number] for number in numbers] if numbered.keys() == set(numbers) else []


def labels_in(model: Path) -> list[str] | None:
    graph = read_graph(model)
    attachments = graph.attachments
    candidates = [*label_files(graph), *(name for name in attachments if "label" in name.lower())]
    content = next((attachments[name] for name in candidates if name in attachments), b"")
    text = decode_text(content).rstrip()
    # A blank line inside a packed label map holds the place of an unused class.
    return [line.strip() for line in text.split("\n")] if text else None
