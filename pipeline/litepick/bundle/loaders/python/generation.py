"""A generator's loop. It runs on the caller's thread, and hands each inference to the runtime's thread."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from numbers import Integral

from litepick.bundle.loaders.python import Json, Tensors
from litepick.bundle.loaders.python.engine import _Engine
from litepick.bundle.loaders.python.streaming import _Detokenize, _streamed_text


class _Writer:
    """Does the work of one call of `generate`."""

    def __init__(
        self,
        engine: _Engine,
        thread: Executor,
        generation: Json,
        max_tokens: int | None,
        on_text: Callable[[str], object] | None,
        cancelled: Callable[[], bool],
    ) -> None:
        limit = generation["max_tokens"]
        if max_tokens is not None and not (isinstance(max_tokens, Integral) and 1 <= max_tokens <= limit):
            raise ValueError(f"The model can write 1 to {limit} tokens, so max_tokens cannot be {max_tokens!r}.")
        self._engine, self._thread, self._generation, self._max_tokens = engine, thread, generation, max_tokens or limit
        self._on_text, self._cancelled, self._has_stopped = on_text, cancelled, False

    def text(self, inputs: Tensors, detokenize: _Detokenize) -> str:
        return _streamed_text(self._tokens(inputs), detokenize, self._on_text)

    def transcript(self, windows: Iterable[Tensors], detokenize: _Detokenize) -> str:
        """Returns the texts of the windows, without their outer whitespace and with a space between them."""

        def stripped(separator: str, ids: list[int]) -> str:
            text = detokenize(ids).strip()
            return text and separator + text

        transcript = ""
        for inputs in windows:
            transcript += self.text(inputs, partial(stripped, " " if transcript else ""))
            if self._has_stopped:
                break
        return transcript

    def _tokens(self, inputs: Tensors) -> Iterator[int]:
        prefix_length, token = self._generation["prefix_length"], 0
        for position in range(prefix_length + self._max_tokens):
            # A callback may have closed the model.
            self._has_stopped = self._cancelled() or self._engine.closed
            if self._has_stopped:
                return
            if position == 0:
                token = self._thread.submit(self._engine.first_token, inputs).result()
            else:
                token = self._thread.submit(self._engine.next_token, token, position).result()
            if position >= prefix_length:
                if token in self._generation["end_tokens"]:
                    return
                yield token
