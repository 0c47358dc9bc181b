"""Reads samples from a CSV file, one per line, and works out which columns are inputs and which are labels."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError, suggest
from litepick.core.wording import listed
from litepick.records.rows import Array
from litepick.records.source import TensorSpec
from litepick.samples.notices import Finding
from litepick.samples.sample_set import LABEL_NAMES, Sample, SampleSet, numbered
from litepick.samples.shapes import OPEN, fits
from litepick.samples.table_text import ROW_NAMES, TableText, is_number

_MAX_NAMES_SHOWN = 20


class TableSamples(SampleSet):
    def __init__(self, path: Path, settings: SampleSettings, inputs: list[TensorSpec]) -> None:
        super().__init__(str(path))
        self._text = TableText(path, settings.header)
        self._names = [name.lower() for name in self._text.header or ()]
        self._label = [] if settings.label is None else self._chosen_label(settings.label)
        if len(inputs) == 1:
            self._columns = {inputs[0].name: self._columns_of_only_input(inputs[0])}
        else:
            self._columns = {spec.name: self._columns_of_input(spec.name) for spec in inputs}
            self._label = self._label or self._usual_label(self._columns_except(*self._columns.values()))
        unused = self._columns_except(self._label, *self._columns.values())
        unused = [column for column in unused if not self._holds_row_names(column, is_spare=True)]
        if unused and not self._label:
            self.note(Finding.UNUSED_COLUMNS, len(unused), map(self._title, unused))
        self._count = sum(1 for _ in self._text.lines())

    def count(self) -> int:
        return self._count

    def read(self, numbers: Sequence[int]) -> Iterator[Sample]:
        for line_number, line in numbered(self._text.lines(), numbers):
            place = f"Line {line_number} of {self.origin}"
            cells = self._text.cells(line, place)
            inputs = {name: self._numbers(cells, columns, place) for name, columns in self._columns.items()}
            yield Sample(place, inputs, self._label_of(cells, place))

    def _numbers(self, cells: list[str], columns: list[int], place: str) -> Array:
        values = np.empty(len(columns))
        for position, column in enumerate(columns):
            try:
                values[position] = self._text.number(cells[column])
            except ValueError as error:
                raise SampleError(
                    f"{place}: {self._title(column)} {error}. Write a plain number, as in 1234.5."
                ) from None
        return values

    def _label_of(self, cells: list[str], place: str) -> Array | None:
        if not self._label:
            return None
        column = self._label[0]
        if len(self._label) == 1 and cells[column] and self._is_text(column):
            return np.array(cells[column])
        return self._numbers(cells, self._label, place)

    def _chosen_label(self, label: str | int) -> list[int]:
        if isinstance(label, int) and label < self._text.width:
            return [label]
        if columns := self._columns_named(str(label), self._columns_except()):
            return columns
        names = (self._text.header or [])[:_MAX_NAMES_SHOWN]
        choices = suggest(str(label), names) if names else f"Give a number from 0 to {self._text.width - 1}."
        raise SampleError(f"samples.label is {label!r}, but {self.origin} has no such column. {choices}")

    def _columns_of_input(self, name: str) -> list[int]:
        if columns := self._columns_named(name, self._columns_except()):
            return columns
        raise SampleError(
            f"{self.origin} has no column for the input {name!r}. A model with several inputs needs a header "
            f"that names them, as {name} or {name}_0, {name}_1 and so on."
        )

    def _columns_of_only_input(self, spec: TensorSpec) -> list[int]:
        """Returns the columns for a model's only input, and finds the label column if there is one.

        Labels and row names are set aside only while there are too many columns, since `y` may be a coordinate.
        """
        size = None if OPEN in spec.shape[1:] else math.prod(spec.shape[1:])
        columns = self._columns_except(self._label)

        def may_have_spare_column() -> bool:
            return size is None or not fits((len(columns),), spec)

        if may_have_spare_column() and not self._label:
            self._label = self._usual_label(columns)
            columns = self._columns_except(self._label)
        if may_have_spare_column() and columns and self._holds_row_names(columns[0], is_spare=size is not None):
            columns = columns[1:]
        texts = [column for column in columns if self._is_text(column)]
        if may_have_spare_column() and not self._label and (len(texts) == 1 or len(columns) - 1 == size):
            spare = texts[0] if len(texts) == 1 else self._unnamed_label(columns)
            columns.remove(spare)
            # Email addresses are never taken for classes, even if each person's rows are all of one class.
            if not any("@" in cells[spare] for cells in self._text.examples):
                self._label, self.labels_may_be_notes = [spare], self._is_text(spare)
        if may_have_spare_column() and len(columns) - len(texts) == size:
            columns = [column for column in columns if column not in texts]  # drops file names, dates and notes
        if not fits((len(columns),), spec):
            raise SampleError(
                f"{self.origin} has {len(columns)} columns{' beside the labels' if self._label else ''}, which do not "
                f"fit the input {spec.name!r} {spec.shape}. Keep one column per value, and one for the label."
            )
        self._require_only_features(columns, spec)
        return columns

    def _require_only_features(self, columns: list[int], spec: TensorSpec) -> None:
        """Refuses a table that lacks a feature, and fits only because its labels or its row numbers fill the gap."""
        if not columns:
            return
        labels = [] if self._label else self._usual_label(columns)
        if labels and self._names[labels[0]] == "y" and "x" in self._names:
            labels = []  # beside an `x`, the `y` is a coordinate
        row_names = columns[:1] if self._holds_row_names(columns[0], is_spare=True) else []
        if row_names and not self._names and not self._is_row_number(columns):
            self.note(Finding.COUNTING_COLUMN)
        elif others := row_names + labels:
            raise SampleError(
                f"{self.origin} lacks a column: without {listed(map(self._title, others))}, it has "
                f"{len(columns) - len(others)} for the input {spec.name!r} {spec.shape}. Add the missing one. "
                "If the model does take a column that looks like labels or row numbers, give it another name in "
                "a header line."
            )

    def _is_row_number(self, columns: list[int]) -> bool:
        """Returns whether the first column starts at 0 or 1 and is the only one that rises by one in each row."""
        first, *others = columns
        starts_there = self._text.number_or_nan(self._text.examples[0][first]) in (0, 1)
        return (
            starts_there and bool(others) and not any(self._holds_row_names(column, is_spare=True) for column in others)
        )

    def _usual_label(self, columns: list[int]) -> list[int]:
        """Returns the columns that have one of the usual names for labels, if there are any."""
        # `y` is tried last, since a table of points has it as a coordinate.
        for name in sorted(LABEL_NAMES, key=lambda name: name == "y"):
            named = self._columns_named(name, columns)
            if named and not (name == "y" and len(named) == len(self._columns_named("x", columns)) > 1):
                return named
        return []

    def _unnamed_label(self, columns: list[int]) -> int:
        """Returns the first or the last column, whichever holds class numbers."""
        ends = [column for column in (columns[0], columns[-1]) if self._holds_classes(column)]
        if len(ends) != 1:
            raise SampleError(
                f"{self.origin} has one column more than the model takes, and the labels could be the first or the "
                f"last. Set samples.label to {columns[0]} or {columns[-1]}."
            )
        return ends[0]

    def _holds_classes(self, column: int) -> bool:
        """Returns whether the column holds whole numbers that vary.

        It reads past the examples until a second value appears, since the file may be sorted by class.
        """
        seen = set()
        for number, line in self._text.lines():
            value = self._text.number_or_nan(self._text.cells(line, f"Line {number} of {self.origin}")[column])
            if not value.is_integer():
                return False
            seen.add(value)
            if len(seen) > 1 and number > len(self._text.examples):
                break
        return len(seen) > 1

    def _holds_row_names(self, column: int, *, is_spare: bool) -> bool:
        """Returns whether the column only identifies the rows.

        In a table with no header, it must be a spare column that rises by one in each row.
        """
        if self._names:
            return self._names[column] in ROW_NAMES
        values = [self._text.number_or_nan(cells[column]) for cells in self._text.examples]
        return (
            is_spare and len(values) > 10 and all(after - before == 1 for before, after in itertools.pairwise(values))
        )

    def _is_text(self, column: int) -> bool:
        return not any(is_number(cells[column]) for cells in self._text.examples[:20])

    def _columns_named(self, name: str, columns: list[int]) -> list[int]:
        """Returns the column with this name, or else its numbered columns, such as `name_0` or `name[0]`."""
        if not self._names:
            return []
        pattern = re.compile(rf"{re.escape(name.lower())}[\s_.\[-]*\d+\]?")
        exact = [column for column in columns if self._names[column] == name.lower()]
        return exact or [column for column in columns if pattern.fullmatch(self._names[column])]

    def _columns_except(self, *taken: list[int]) -> list[int]:
        used = set(itertools.chain(*taken))
        return [column for column in range(self._text.width) if column not in used]

    def _title(self, column: int) -> str:
        name = self._text.header[column] if self._text.header else None
        return f"column {name!r}" if name else f"column {column} (counting from 0)"
