"""Runs a generator's loop on this machine. It runs native code, so use it in a `Worker`."""

from collections.abc import Iterator, Mapping

import numpy as np

from litepick.records.generation import DECODE, LOGITS, NEXT_TOKEN, POSITION, TOKEN, Decoding
from litepick.records.rows import Array, Row
from litepick.tflite.session import SEVERAL_THREADS, Model, Session


class DecodingSession:
    """Both entry points of one file, in one runtime, as the loaders run them on the CPU."""

    def __init__(self, model: Model, signature: str, *, xnnpack: bool = True, threads: int = SEVERAL_THREADS) -> None:
        """`signature` is that of the first entry point."""
        self._session, self._signature = Session(model, signature, xnnpack=xnnpack, threads=threads), signature

    def run(self, inputs: Row) -> Row:
        """Runs the first entry point, and returns its outputs."""
        self._session.switch_to(self._signature)
        return self._session.run(inputs, keep_state=True)

    def start(self, context: Mapping[str, Array]) -> None:
        """Begins a text. `context` holds the first entry point's inputs and outputs, of which `decode` takes some."""
        self._session.switch_to(DECODE)
        self._session.hold(context)

    def decode(self, token: int, position: int) -> tuple[int, Array]:
        """Returns the next token, and the logits that it was chosen from."""
        outputs = self._call(token, position)
        return int(outputs[NEXT_TOKEN][0]), outputs[LOGITS][0]

    def calls(self, inputs: Row, decoding: Decoding) -> Iterator[Row]:
        """Writes a whole text, and yields the outputs of each call of `decode`."""
        self.start(inputs | self.run(inputs))
        token = 0
        for position in range(decoding.max_calls):
            outputs = self._call(token, position)
            yield outputs
            token = int(outputs[NEXT_TOKEN][0])
            if decoding.ends_text(token, position):
                return

    def _call(self, token: int, position: int) -> Row:
        return self._session.run_held({TOKEN: np.array([token]), POSITION: np.array([position])})
