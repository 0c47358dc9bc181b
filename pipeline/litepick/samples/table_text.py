"""Finds the rows of numbers in a CSV file, its separator and decimal mark, and the header above the rows."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from litepick.core.errors import SampleError
from litepick.core.files import read_lines
from litepick.samples.sample_set import LABEL_NAMES

ROW_NAMES = ("", "id", "index", "unnamed: 0")
MAX_LINE = 16 * 2**20
_HEAD_LINES = 200
_HEAD_CHARACTERS = 2**20
_COMMENT = "# "  # the space is needed, since a spreadsheet writes #N/A for a missing value
_SPACES = " "
# A comma is a decimal mark in files that use any of the others, so it is tried after them.
_SEPARATORS = ("\t", ";", "|", ",", _SPACES)
_NUMBER = re.compile(r"[+-]?(?:[.,]?\d[\d.,]*(?:e[+-]?\d+)?|nan|inf(?:inity)?)", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?")
# For each mark, this matches a number in which that mark separates the thousands.
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:\{other}\d*)?") for mark, other in (",.", ".,")
}
_GROUPING_SPACE = re.compile(r"(?<=\d)[ \u00a0\u202f'\u2019](?=\d{3}(?!\d))")
_BOOLEANS = {"true": "1", "false": "0"}


class TableText:
    def __init__(self, path: Path, has_header: bool | None = None) -> None:
        """`has_header` decides whether a first row of numbers names the columns."""
        self._path = path
        head = self._head()
        self._separator = _separator_of([line for _, line in head])
        rows = {number: _cells(line, self._separator) for number, line in head}
        data = {
            number: rows[number] for number, line in head if _is_data(rows[number]) and not line.startswith(_COMMENT)
        }
        if not data:
            raise SampleError(
                f"{path} has no rows of numbers. Give one sample per line, with commas between its values."
            )
        self.width = Counter(map(len, data.values())).most_common(1)[0][0]
        self._start = next(number for number, cells in data.items() if 2 * len(cells) > self.width)
        self._header_line, self.header = self._find_header([line for number, line in head if number < self._start])
        self.examples = [cells for number, cells in data.items() if number >= self._start and len(cells) == self.width]
        first, others = data[self._start], [cells for cells in self.examples if cells is not data[self._start]]
        self._decimal_mark = _decimal_mark(self.examples)
        if self.header is None and (self._names_columns(first, others) if has_header is None else has_header):
            self._start += 1
            self.header, self.examples = [""] * (self.width - len(first)) + first[: self.width], others

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yields the number and the text of each line that holds a sample."""
        for number, line in self._non_empty_lines():
            if number >= self._start and not line.startswith(_COMMENT) and line != self._header_line:
                yield number, line

    def cells(self, line: str, place: str) -> list[str]:
        cells = _cells(line, self._separator)
        if len(cells) != self.width:
            raise SampleError(f"{place} has {len(cells)} values, and most lines have {self.width}. Mend or remove it.")
        return cells

    def number(self, cell: str) -> float:
        """Parses a cell. The message of its `ValueError` completes a sentence that begins with the cell's place."""
        if self._decimal_mark != "," and _PLAIN_NUMBER.fullmatch(cell):
            return float(cell)
        text = _normalised(cell)
        if not _NUMBER.fullmatch(text):
            raise ValueError(f"is {cell[:40]!r}, which is not a number" if cell else "is empty")
        grouping = "." if self._decimal_mark == "," else ","
        if grouping in text:
            if self._decimal_mark is None or not _GROUPED[grouping].fullmatch(text):
                raise ValueError(f"is {cell!r}, where {grouping!r} could mark decimals or thousands")
            text = text.replace(grouping, "")
        try:
            return float(text.replace(",", "."))
        except ValueError:
            raise ValueError(f"is {cell[:40]!r}, which is not a number") from None

    def number_or_nan(self, cell: str) -> float:
        try:
            return self.number(cell)
        except ValueError:
            return math.nan

    def _names_columns(self, first: list[str], others: list[list[str]]) -> bool:
        """Returns whether the first row of numbers is a header.

        It may hold pandas' column numbers, or a spectrum's wavelengths. Raises `SampleError` if it could be either a
        header or a sample.
        """
        if not others:
            return False
        headings = first[: self.width]
        named = (column for column, cell in enumerate(headings) if cell.lower() in (*LABEL_NAMES, *ROW_NAMES))
        has_name = any(all(cells[column] != first[column] for cells in others) for column in named)
        numeric = [column for column, cell in enumerate(headings) if is_number(cell)]
        numbers = [[self.number_or_nan(cells[column]) for column in numeric] for cells in (first, *others)]
        top, *below = np.array(numbers)
        steps, samples = np.diff(top), np.nan_to_num(below, posinf=0, neginf=0)
        if len(top) < 2 or not np.isfinite(top).all() or not ((steps > 0).all() or (steps < 0).all()):
            return False
        counts_from_0 = np.array_equal(top, np.arange(len(top)))
        others_are_whole = np.mean(samples == np.round(samples)) > 0.5
        if (has_name and (counts_from_0 or "" not in first)) or (
            counts_from_0 and len(top) >= (8 if others_are_whole else 3)
        ):
            return True
        is_far_off = np.mean(np.abs(top - samples.mean(axis=0)) > 3 * np.abs(samples).max(axis=0)) > 0.7
        is_evenly_spaced = (
            len(top) >= 5 and np.allclose(steps, steps[0]) and not np.allclose(np.diff(samples[0]), steps[0])
        )
        if counts_from_0 or is_evenly_spaced or (is_far_off and len(top) > 2 and len(others) > 1):
            raise SampleError(
                f"Line {self._start} of {self._path} ({', '.join(first[:4])}{', ...' * (len(first) > 4)}) could be a "
                "sample or the names of the columns. Set samples.header to true if it names them, or else to false."
            )
        return False

    def _find_header(self, above: list[str]) -> tuple[str | None, list[str] | None]:
        """Returns the header line and its names, which need not be the last line above the data, as units may follow.

        R writes one name too few, since it leaves out the name of its column of row names.
        """
        for line in above:
            names = _cells(line.lstrip("# "), self._separator)
            if len(names) == self.width and 2 * sum(map(bool, names)) >= self.width:
                return line, names
            if len(names) == self.width - 1 > 1 and all(names):
                return line, ["", *names]
        return None, None

    def _head(self) -> list[tuple[int, str]]:
        head, characters = [], 0
        for number, line in self._non_empty_lines():
            head.append((number, line))
            characters += len(line)
            if len(head) == _HEAD_LINES or (characters > _HEAD_CHARACTERS and len(head) > 2):
                break
        return head

    def _non_empty_lines(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(read_lines(self._path, MAX_LINE), start=1):
            if len(line) > MAX_LINE:
                raise SampleError(f"Line {number} of {self._path} is over {MAX_LINE >> 20} MB. Use an .npz file.")
            if "\0" in line:
                raise SampleError(f"{self._path} is not text. If it is a spreadsheet, save it as CSV in UTF-8.")
            # Files that were joined have a byte-order mark in the middle, and files from DOS end in Ctrl-Z.
            if line.strip(' \t,;|"\ufeff\x1a'):
                yield number, line.strip("\ufeff\x1a")


def _cells(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        return line.split()
    try:
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:  # the line is one enormous cell, so this is not the separator
        return [line]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separator_of(lines: list[str]) -> str:
    """Returns the first separator that gives at least half as many rows of numbers as the best one does."""
    rows = {
        separator: sum(len(cells) > 1 and _is_data(cells) for cells in (_cells(line, separator) for line in lines))
        for separator in _SEPARATORS
    }
    return next(separator for separator, count in rows.items() if 2 * count >= max(rows.values()))


def _normalised(cell: str) -> str:
    text = _GROUPING_SPACE.sub("", cell).replace("\u2212", "-")
    return _BOOLEANS.get(text.lower(), text)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_normalised(cell)))


def _is_data(cells: list[str]) -> bool:
    """Returns whether at least half of the first cells are numbers."""
    first_cells = cells[:64]
    return bool(first_cells) and 2 * sum(map(is_number, first_cells)) >= len(first_cells)


def _decimal_mark(rows: list[list[str]]) -> str | None:
    """Returns the decimal mark of the first number that can be read in only one way.

    Returns None if there is no such number, and a point is then taken to mark decimals.
    """
    for text in (_normalised(cell) for cells in rows for cell in cells):
        if not _NUMBER.fullmatch(text):
            continue
        marks = [character for character in text if character in ".,"]
        if len(set(marks)) == 2 or (len(marks) == 1 and not _GROUPED[marks[0]].fullmatch(text)):
            return marks[-1]
        if len(marks) > 1 and _GROUPED[marks[0]].fullmatch(text):
            return "." if marks[0] == "," else ","
    return None
