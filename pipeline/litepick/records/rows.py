"""Named arrays on disk, written and read one row at a time so that memory does not grow with the set."""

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
    def __init__(self, folder: Path, limit: int | None = None, *, without: Collection[str] = ()) -> None:
        """At most `limit` rows, less the tensors named in `without`."""
        contents = json.loads((folder / _CONTENTS).read_text(encoding="utf-8"))
        self.folder = folder
        self.generated: bool = contents.get("generated", False)  # made up, for want of real samples
        self._count = len(range(contents["rows"])[:limit])
        self._columns = {place: each for place, each in enumerate(contents["columns"]) if each["name"] not in without}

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
                    # Numbered, because a tensor's name may be anything.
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

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, which: int) -> Row: ...

    @overload
    def __getitem__(self, which: slice) -> list[Row]: ...

    def __getitem__(self, which: int | slice) -> Row | list[Row]:
        numbers = range(self._count)[which]
        return [self._read(number) for number in numbers] if isinstance(numbers, range) else self._read(numbers)

    def _read(self, number: int) -> Row:
        row = {}
        for position, column in self._columns.items():
            dtype, size = np.dtype(column["dtype"]), math.prod(column["shape"])
            # Read, not mapped: mapped pages count towards the process's memory.
            flat = np.fromfile(self.folder / f"{position}.bin", dtype, size, offset=number * size * dtype.itemsize)
            row[column["name"]] = flat.reshape(column["shape"])
        return row


def spread_over(count: int, most: int) -> list[int]:
    """At most `most` of the numbers below `count`, evenly apart."""
    taken = min(count, most)
    return [place * count // taken for place in range(taken)]
