"""The texts that the source wrote for a generator's samples, as they are kept on disk."""

from typing import NamedTuple, Self

import numpy as np

from litepick.records.rows import Array, Row

_CALLS = "calls"


class SourceText(NamedTuple):
    """Each array has an entry for each call of `decode`, so it includes the prefix and any end token."""

    tokens: Array
    log_probabilities: Array  # of those tokens
    likeliest_tokens: Array  # a few dozen for each call, the likeliest first
    likeliest_log_probabilities: Array

    def to_row(self, max_calls: int) -> Row:
        """Pads the arrays, since all the rows of a folder must have the same shapes."""
        padding = (0, max_calls - len(self.tokens))
        row = {name: np.pad(array, [padding, (0, 0)][: array.ndim]) for name, array in self._asdict().items()}
        return row | {_CALLS: np.array(len(self.tokens))}

    @classmethod
    def from_row(cls, row: Row) -> Self:
        return cls(*(row[name][: row[_CALLS]] for name in cls._fields))
