"""Runs a file that has shorter signatures, and compares them with its main one. Call these in a `Worker`."""

from collections.abc import Iterator

import numpy as np

from litepick.accuracy.deviation import deviation
from litepick.core.wording import percent
from litepick.records.lengths import Lengths
from litepick.records.rows import Array, Row, Rows, spread_over
from litepick.records.source import EntryPoint
from litepick.tflite.session import RUNTIME_ERRORS, Session

# Both are shares of an output's size. Sums in another order change a float result by about 1e-6. In a quantized file
# they tip some roundings the other way, and later layers pass that on.
FLOAT_TOLERANCE, QUANTIZED_TOLERANCE = 1e-3, 0.05
_ROWS_COMPARED = 4


class ShortestFit:
    """Runs each row as the loaders do, with the shortest signature that has room for its text."""

    def __init__(self, session: Session, signature: str, lengths: Lengths) -> None:
        self._session, self._signature, self._lengths = session, signature, lengths

    def run(self, row: Row, /, *, keep_state: bool = False) -> Row:
        length = self._lengths.shortest_for(token_count(row, self._lengths))
        self._session.switch_to(length.signature if length else self._signature)
        return self._session.run(_cut(row, length.tokens) if length else row, keep_state=keep_state)


def lengths_in(session: Session, entry_point: EntryPoint) -> Lengths | None:
    """Returns the entry point's lengths, if the session's file has their signatures."""
    lengths = entry_point.lengths
    return lengths if lengths and lengths.are_among(session.interpreter.get_signature_list()) else None


def token_count(row: Row, lengths: Lengths) -> int:
    """Returns where the row's text ends, which is the full length if it is padded on the left."""
    return int(np.flatnonzero(row[lengths.input] != lengths.padding).max(initial=-1)) + 1


def padded(row: Row, full_length: int, lengths: Lengths, padding: Row | None = None) -> Row:
    """Pads the inputs of a shorter signature, so that the main one can take them.

    `padding` has a value for each input. Without it, all but the input that marks the padding get zeros.
    """

    def pad(name: str, values: Array) -> Array:
        sides = [*[(0, 0)] * (values.ndim - 1), (0, full_length - values.shape[-1])]
        usual = lengths.padding if name == lengths.input else 0
        return np.pad(values, sides, constant_values=padding[name] if padding else usual)

    return {name: pad(name, values) for name, values in row.items()}


def find_mismatch(session: Session, signature: str, lengths: Lengths, rows: Rows, tolerance: float) -> str | None:
    """Says how a shorter signature's answers differ from the main one's, or returns None if none does."""
    counts = [token_count(row, lengths) for row in rows]
    numbers = [number for number, count in enumerate(counts) if count]
    if not numbers:
        return "every sample holds only padding"
    samples = [rows[numbers[place]] for place in spread_over(len(numbers), _ROWS_COMPARED)]
    # The shortest sample ends in the padding that the app sends, unless every sample is of the full length.
    last = {name: values.ravel()[-1] for name, values in rows[counts.index(min(counts))].items()}
    padding = last if last[lengths.input] == lengths.padding else None
    for length in lengths.shorter:
        texts = list(_texts_that_fit(samples, length.tokens, lengths, padding))
        session.switch_to(signature)
        expected = list(map(session.run, texts))
        try:
            session.switch_to(length.signature)
            answers = [session.run(_cut(text, length.tokens)) for text in texts]
        except RUNTIME_ERRORS as error:
            return f"it does not run at {length.tokens} tokens: {' '.join(str(error).split())}"
        for name in expected[0]:
            short, full = (np.concatenate([row[name].ravel() for row in side]) for side in (answers, expected))
            change, size, _ = deviation(short, full, "l2")
            if change > tolerance * size:
                amount = f" by {percent(change / size)}" if size and np.isfinite(change) else ""
                return f"its output {name!r} changes{amount} when a text is padded to only {length.tokens} tokens"
    return None


def _texts_that_fit(samples: list[Row], tokens: int, lengths: Lengths, padding: Row | None) -> Iterator[Row]:
    """Yields rows of the full length, whose texts in turn fill `tokens` and half of that.

    Each is a sample that is cut or repeated. Only a text with no padding exposes a layer that reads its neighbours.
    """
    for number, row in enumerate(samples if len(samples) > 1 else samples * 2):
        wanted, own = tokens if number % 2 == 0 else max(tokens // 2, 1), token_count(row, lengths)
        text = {name: values[..., np.arange(wanted) % own] for name, values in row.items()}
        yield padded(text, row[lengths.input].shape[-1], lengths, padding)


def _cut(row: Row, tokens: int) -> Row:
    return {name: values[..., :tokens] for name, values in row.items()}
