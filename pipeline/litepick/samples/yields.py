"""Calls the user's samples function. The reader and the fingerprint both go through here, so both see the same."""

import hashlib
import random
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.core.usercode import load_function
from litepick.records.rows import Array

# This limit is needed because the function may never end, like a repeating tf.data pipeline.
MAX_SAMPLES = 50_000

# The inputs, as a dict by name or as a single array, and the label.
Item = tuple[dict[str, Array] | Array, Array | None]


class Yields:
    def __init__(self, origin: str, settings: SampleSettings) -> None:
        self._origin, self._seed = origin, settings.seed
        self._kept = settings.evaluation_rows + settings.calibration_rows
        self.limit = max(MAX_SAMPLES, self._kept)
        self.was_cut = False
        self._seed_libraries()  # the module may draw its samples while it is imported
        self._function = load_function(origin)

    def __iter__(self) -> Iterator[Item]:
        """Yields the function's items, and stops soon after `limit` samples.

        The arrays are copies, since a function may refill one buffer.
        """
        self._seed_libraries()
        samples = 0
        try:
            for number, yielded in enumerate(self._function(), start=1):
                yield (item := _as_arrays(yielded))
                samples += _likely_samples_in(item)
                if samples > self.limit and number >= self._kept:
                    self.was_cut = True
                    return
        except Exception as error:
            raise SampleError(
                f"{self._origin} failed: {type(error).__name__}: {error}. It is called with no arguments, "
                "and must yield inputs, or (inputs, label) pairs."
            ) from error

    def _seed_libraries(self) -> None:
        """Seeds the global generators, so that a function that shuffles or augments yields the same at each call."""
        random.seed(self._seed)
        np.random.seed(self._seed % 2**32)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(self._seed)
        if tensorflow := sys.modules.get("tensorflow"):
            tensorflow.random.set_seed(self._seed)


def hash_of_yields(origin: str, settings: dict[str, Any], *, in_order: bool) -> str:
    """Hashes all that the function yields.

    Call it in a `Worker`, since it runs the user's code. Without `in_order`, the hash is the same however the samples
    are shuffled and batched.
    """
    total, sequence = 0, hashlib.sha256()
    for inputs, label in Yields(origin, SampleSettings(**settings)):
        arrays = (
            {f"input {name}": array for name, array in inputs.items()} if isinstance(inputs, dict) else {"": inputs}
        )
        arrays |= {} if label is None else {"label": label}
        if in_order:
            sequence.update(_digest(arrays))
        else:
            total += sum(int.from_bytes(_digest(row)) for row in _rows_of(arrays))
    return sequence.hexdigest() if in_order else f"{total % 2**256:064x}"


def _as_arrays(yielded: Any) -> Item:
    inputs, label = yielded if isinstance(yielded, tuple) and len(yielded) == 2 else (yielded, None)
    label = None if label is None else np.array(label)
    if isinstance(inputs, Mapping):
        return {str(name): np.asarray(values).copy() for name, values in inputs.items()}, label
    # The converter's `representative_dataset` wraps each array in a list.
    is_wrapped = isinstance(inputs, list | tuple) and len(inputs) == 1
    return np.asarray(inputs[0] if is_wrapped else inputs).copy(), label


def _likely_samples_in(item: Item) -> int:
    """Estimates how many samples an item holds.

    Only the model's input shape can show for certain that an item is a batch, and the fingerprint is taken without the
    model.
    """
    inputs, label = item
    first = next(iter(inputs.values()), np.empty(0)) if isinstance(inputs, dict) else inputs
    has_a_label_each = label is not None and first.ndim > 1 and label.shape == first.shape[:1]
    return max(len(first), 1) if first.ndim >= 4 or has_a_label_each else 1


def _rows_of(arrays: dict[str, Array]) -> Iterator[dict[str, Array]]:
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) != 1 or all(array.ndim < 2 for array in arrays.values()):
        yield arrays
        return
    for row in range(lengths.pop()[0]):
        yield {name: np.asarray(array[row]) for name, array in arrays.items()}


def _digest(arrays: dict[str, Array]) -> bytes:
    digest = hashlib.sha256()
    for name, values in sorted(arrays.items()):
        # The bytes of objects are their addresses, and those of text are padded to the longest in the batch.
        is_plain = values.dtype.kind not in "OSU"
        digest.update(ascii((name, values.shape, values.dtype.str if is_plain else values.tolist())).encode())
        digest.update(values.tobytes() if is_plain else b"")
    return digest.digest()
