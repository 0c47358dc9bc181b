"""Named arrays on disk, written and read one row at a time so that memory does not grow with the set."""

import copy
import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from litepick.core.errors import SampleError

Array = NDArray[Any]
Row = dict[str, Array]  # all the tensors of one inference, by name, each with its batch axis

_CONTENTS = "rows.json"


class Rows(Sequence[Row]):
    def __init__(self, folder: Path, limit: int | None = None) -> None:
        """Opens the first `limit` rows, or all of them."""
        contents = json.loads((folder / _CONTENTS).read_text(encoding="utf-8"))
        self.folder = folder
        # The rows are made up, because there are no real samples.
        self.generated: bool = contents.get("generated", False)
        self._numbers: Sequence[int] = range(contents["rows"])[:limit]
        self._columns = dict(enumerate(contents["columns"]))

    @classmethod
    def write(cls, folder: Path, rows: Iterable[Mapping[str, Array]], *, generated: bool = False) -> Self:
        folder.mkdir(parents=True, exist_ok=True)
        columns: list[dict[str, Any]] = []
        count = 0
        with ExitStack() as stack:
            files = []
            for row in rows:
                described = [{"name": k, "dtype": v.dtype.str, "shape": v.shape} for k, v in row.items()]
                if count == 0:
                    columns = described
                    # The files are numbered, because a tensor's name may not be a valid file name.
                    files = [stack.enter_context((folder / f"{i}.bin").open("wb")) for i in range(len(row))]
                elif described != columns:
                    raise SampleError(
                        f"Row {count} has the tensors {described}, but the first row has {columns}. "
                        "Shapes and types must be the same for every sample."
                    )
                for file, array in zip(files, row.values(), strict=True):
                    file.write(array.tobytes())
                count += 1
        (folder / _CONTENTS).write_text(json.dumps({"rows": count, "generated": generated, "columns": columns}))
        return cls(folder)

    def subset(self, numbers: Iterable[int]) -> Self:
        """Returns a view of the rows with these numbers, in this order. No file is read or written."""
        view = copy.copy(self)
        view._numbers = [self._numbers[number] for number in numbers]
        return view

    def without(self, names: Collection[str]) -> Self:
        """Returns a view of the same rows that leaves out the tensors with these names."""
        view = copy.copy(self)
        view._columns = {index: column for index, column in self._columns.items() if column["name"] not in names}
        return view

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, which: int) -> Row: ...

    @overload
    def __getitem__(self, which: slice) -> list[Row]: ...

    def __getitem__(self, which: int | slice) -> Row | list[Row]:
        numbers = self._numbers[which]
        return self._read(numbers) if isinstance(numbers, int) else [self._read(number) for number in numbers]

    def _read(self, number: int) -> Row:
        row = {}
        for position, column in self._columns.items():
            dtype, size = np.dtype(column["dtype"]), math.prod(column["shape"])
            # The file is read and not mapped, since mapped pages count towards the process's memory.
            flat = np.fromfile(self.folder / f"{position}.bin", dtype, size, offset=number * size * dtype.itemsize)
            row[column["name"]] = flat.reshape(column["shape"])
        return row


def spread_over(count: int, limit: int) -> list[int]:
    """Returns at most `limit` evenly spaced numbers below `count`."""
    taken = min(count, limit)
    return [index * count // taken for index in range(taken)]
