"""Gives a signature's own answers, from a function that litepick has not changed for the converter."""

from typing import Any

import numpy as np
import tensorflow as tf

from litepick.accuracy.deviation import deviation
from litepick.records.rows import Row
from litepick.sources.tensorflow.traced import Traced

_ROWS_TO_COMPARE = 16
# As a share of an output's largest value. Rounding to bfloat16 through a deep network stays under it.
_HALF_ROUNDING = 0.1


class Reference:
    """Runs the source model, to give the outputs that every file is compared with.

    `untouched` is the model as the user saved it, and `converted` is what the converter gets, often the same.

    A model that computes in half precision is judged in float32, or its own rounding would count against every file.
    That holds only while the two differ by no more than such rounding. Otherwise its own answers are the reference.
    """

    def __init__(self, untouched: Traced, converted: Traced) -> None:
        self._untouched, self._converted = untouched, converted
        self._uses_float32 = bool(untouched.half_types)
        self._rows_compared = 0
        self._largest: dict[int, float] = {}

    def run(self, row: Row, keep_state: bool = False) -> Row:
        """Returns the outputs with the padding and the counts that the converted file has."""
        outputs = self._outputs(row, keep_state)
        counts = [padding.apply(outputs) for padding in self._converted.paddings]
        return dict(zip(self._converted.output_names, [*outputs, *counts], strict=True))

    def _outputs(self, row: Row, keep_state: bool) -> list[Any]:
        if not self._uses_float32:
            return self._own_outputs(row, keep_state)
        widened = self._converted.run(self._converted.function, row, keep_state)
        # The two may share their variables, so running both would advance a stream twice.
        if keep_state or self._rows_compared == _ROWS_TO_COMPARE:
            return widened
        self._rows_compared += 1
        try:
            own = self._own_outputs(row, keep_state)
        except (tf.errors.NotFoundError, tf.errors.UnimplementedError, tf.errors.InvalidArgumentError):
            return widened  # TensorFlow has no half-precision kernel on the CPU for some ops
        self._uses_float32 = all(map(self._is_rounding, range(len(own)), own, widened))
        return widened if self._uses_float32 else own

    def _own_outputs(self, row: Row, keep_state: bool) -> list[Any]:
        outputs = self._untouched.run(self._untouched.as_traced, row, keep_state)
        types = (tensor.dtype.as_numpy_dtype for tensor in self._converted.function.outputs)
        return [np.asarray(values).astype(dtype) for values, dtype in zip(outputs, types, strict=True)]

    def _is_rounding(self, index: int, own: Any, widened: Any) -> bool:
        # Rounding can change an index or the number of detections by any amount, and can overflow.
        if own.dtype.kind != "f" or own.shape != widened.shape or not np.isfinite(own).all():
            return True
        error, largest, _ = deviation(widened, own)
        self._largest[index] = max(self._largest.get(index, 0), largest)
        return error <= _HALF_ROUNDING * self._largest[index]
