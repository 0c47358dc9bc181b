"""Writes RFFT, and the complex arithmetic that follows it, with real ops that delegates take.

Left as it is, the slice and the product in tf.signal's MFCCs would need Flex, and a length that is no power of two
would not run. Each form here returns a Complex op of a real and an imaginary part, and the next form reads those parts.
So no complex tensor is left once the magnitude or a part has been taken.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from litepick.records.rows import Array
from litepick.sources.tensorflow.rebuild import constant_of, copy_op
from litepick.tflite.fourier import real_fourier

Parts = tuple[Any, Any]


class _GridOps:
    def regroup(self, x: Any, rows: int, columns: int) -> Any:
        return tf.reshape(x, [1, -1, rows, columns])

    def swap(self, x: Any) -> Any:
        return tf.transpose(x, [0, 1, 3, 2])

    def project(self, x: Any, matrix: Array) -> Any:
        return tf.nn.conv2d(x, matrix[None, None].astype(np.float32), 1, "VALID")

    def scale(self, x: Any, factors: Array) -> Any:
        return x * factors.astype(np.float32)

    def add(self, x: Any, y: Any) -> Any:
        return x + y

    def first_columns(self, x: Any, count: int) -> Any:
        return x[..., :count]


def _real_fft(op: Any, signal: Any, lengths: Any) -> Any:
    if signal.dtype != tf.float32 or (lengths := constant_of(lengths)) is None:
        return None
    ops, length = _GridOps(), int(lengths[0])
    # The op takes no signal that is shorter than its length, and ignores the end of a longer one.
    parts = real_fourier(ops, ops.regroup(signal[..., :length], 1, length), length)
    shape = tf.concat([tf.shape(signal)[:-1], [length // 2 + 1]], 0)
    return tf.complex(*(tf.reshape(part, shape) for part in parts))


def _parts_of(x: Any) -> Parts | None:
    if x.dtype != tf.complex64:
        return None
    if x.op.type == "Complex":
        return x.op.inputs[0], x.op.inputs[1]
    value = constant_of(x)
    return None if value is None else (tf.constant(np.real(value)), tf.constant(np.imag(value)))


def _on_parts(compute: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a form that calls `compute` with the real and the imaginary part of each input."""

    def form(op: Any, *inputs: Any) -> Any:
        parts = [_parts_of(x) for x in inputs]
        return None if None in parts else compute(*(part for pair in filter(None, parts) for part in pair))

    return form


def _linear(op: Any, *inputs: Any) -> Any:
    """Applies the same op to the real parts and to the imaginary parts."""
    parts = {index: _parts_of(x) for index, x in enumerate(inputs) if x.dtype == tf.complex64}
    if not parts or None in parts.values():
        return None
    in_float = {"Tparams" if op.type == "GatherV2" else "T": AttrValue(type=tf.float32.as_datatype_enum)}

    def applied_to(side: int) -> list[Any]:
        operands = [pair[side] if (pair := parts.get(index)) else x for index, x in enumerate(inputs)]
        return copy_op(op, operands, lambda *_: None, in_float)

    return list(map(tf.complex, applied_to(0), applied_to(1)))


def _product(real: Any, imaginary: Any, other_real: Any, other_imaginary: Any) -> Any:
    # The product with the conjugate is a power spectrum, which `tflite.spectrum` finds as a sum of two squares.
    if other_real is real and other_imaginary.op.type == "Neg" and other_imaginary.op.inputs[0] is imaginary:
        return tf.complex(tf.square(real) + tf.square(imaginary), tf.zeros_like(real))
    return tf.complex(real * other_real - imaginary * other_imaginary, real * other_imaginary + imaginary * other_real)


def _cast(op: Any, x: Any) -> Any:
    if x.dtype == tf.float32 and op.outputs[0].dtype == tf.complex64:
        return tf.complex(x, tf.zeros_like(x))
    parts = _parts_of(x)
    return tf.cast(parts[0], op.outputs[0].dtype) if parts and not op.outputs[0].dtype.is_complex else None


def _shape(op: Any, x: Any) -> Any:
    parts = _parts_of(x)
    return tf.shape(parts[0], op.outputs[0].dtype) if parts else None


_LINEAR_OPS = (
    *("AddV2", "Sub", "Neg", "Identity", "Reshape", "Squeeze", "ExpandDims", "Transpose", "Slice", "StridedSlice"),
    *("GatherV2", "Pad", "ConcatV2", "Pack", "Unpack", "Split", "SplitV", "EnsureShape"),
)
FORMS: dict[str, Callable[..., Any]] = {
    "RFFT": _real_fft,
    "Angle": _on_parts(lambda real, imaginary: tf.atan2(imaginary, real)),
    "Cast": _cast,
    "ComplexAbs": _on_parts(lambda real, imaginary: tf.sqrt(tf.square(real) + tf.square(imaginary))),
    "Conj": _on_parts(lambda real, imaginary: tf.complex(real, -imaginary)),
    "Imag": _on_parts(lambda _, imaginary: imaginary),
    "Mul": _on_parts(_product),
    "Real": _on_parts(lambda real, _: real),
    "Shape": _shape,
    **dict.fromkeys(_LINEAR_OPS, _linear),
}
