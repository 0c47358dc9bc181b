"""Writes ops that would need Flex, or that the converter gets wrong, with built-in ops that give the same values.

A form takes the op and its inputs, and returns None for a case that it does not cover.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from litepick.sources.tensorflow import image_forms
from litepick.sources.tensorflow.detection import combined_suppression
from litepick.sources.tensorflow.rebuild import constant_of
from litepick.sources.tensorflow.xla_calls import call_with_fixed_shapes

Form = Callable[..., Any]

# The inverse transform becomes a matrix, whose size grows with the square of this length.
_MAX_INVERSE_FFT_LENGTH = 2048


def _lookup(op: Any, table: Any, keys: Any, default: Any) -> Any:
    """Replaces a table lookup with an unrolled binary search of the sorted keys."""
    if not keys.dtype.is_integer or default.dtype == tf.string or default.shape.rank:
        return None
    with tf.init_scope():
        if (handle := _eager_handle(table)) is None:
            return None
        contents = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=keys.dtype, Tvalues=default.dtype)
        known, values = map(np.asarray, contents)
    if not len(known):
        return tf.fill(tf.shape(keys), default)
    steps = (len(known) - 1).bit_length()
    order = np.pad(np.argsort(known), (0, 2**steps - len(known)), "edge")
    known, values = tf.constant(known[order]), tf.constant(values[order])
    index = tf.zeros_like(keys, tf.int32)
    for step in reversed(range(steps)):
        later = index + 2**step
        index = tf.where(tf.gather(known, later) <= keys, later, index)
    return tf.where(tf.equal(tf.gather(known, index), keys), tf.gather(values, index), default)


def _eager_handle(table: Any) -> Any:
    if not tf.is_symbolic_tensor(table):
        return table
    # TensorFlow 1 finds its table by name, inside the graph.
    if table.op.type != "HashTableV2" or not table.op.get_attr("shared_name"):
        return None
    return tf.raw_ops.HashTableV2(**{attr.name: table.op.get_attr(attr.name) for attr in table.op.op_def.attr})


def _integer_product(op: Any, a: Any, b: Any) -> Any:
    """Computes an int8 matrix product in float32.

    Keras's `model.quantize("int8")` makes such products. TFLite multiplies int8 only with scales, which these lack.
    """
    if a.dtype != tf.int8:
        return None
    a, b = tf.cast(a, tf.float32), tf.cast(b, tf.float32)
    product = tf.matmul(a, b, adjoint_a=op.get_attr("adj_x"), adjoint_b=op.get_attr("adj_y"))
    return tf.cast(product, op.outputs[0].dtype)


def _bincount(op: Any, values: Any, size: Any, weights: Any) -> Any:
    is_dense = op.type == "DenseBincount"
    values = values if is_dense else tf.reshape(values, [-1])
    hits = tf.one_hot(values, tf.cast(size, tf.int32), dtype=tf.float32)
    if is_dense and op.get_attr("binary_output"):
        return tf.cast(tf.reduce_max(hits, -2), weights.dtype)
    if weights.shape.num_elements() != 0:
        hits *= tf.reshape(tf.cast(weights, tf.float32), tf.concat([tf.shape(values), [1]], 0))
    return tf.cast(tf.reduce_sum(hits, -2), weights.dtype)


def _search_sorted(op: Any, edges: Any, values: Any) -> Any:
    is_before = tf.less_equal if op.type == "UpperBound" else tf.less
    passed = tf.cast(is_before(edges[:, None, :], values[:, :, None]), tf.int32)
    return tf.cast(tf.reduce_sum(passed, -1), op.get_attr("out_type"))


def _sum_of_squares(op: Any, squares: Any, axes: Any) -> Any:
    """Flattens a sum of squares over all axes, which the converter would mistake for a norm over the last axis."""
    shape, summed = squares.shape, constant_of(axes)
    if op.inputs[0].op.type not in ("Square", "Mul", "Pow") or summed is None or not shape.is_fully_defined():
        return None
    if np.size(summed) != shape.rank or math.prod(shape[:-1]) == 1:
        return None
    return tf.reshape(tf.reduce_sum(tf.reshape(squares, [-1])), [1] * shape.rank if op.get_attr("keep_dims") else [])


def _cumulative_product(op: Any, x: Any, axis: Any) -> Any:
    axis = constant_of(axis)
    if axis is None or x.shape.rank is None or (size := x.shape[int(axis)]) is None:
        return None

    def shifted(values: Any, by: int) -> Any:
        places = np.arange(size) + (by if op.get_attr("reverse") else -by)
        inside = ((places >= 0) & (places < size)).reshape([-1] + [1] * (x.shape.rank - 1 - axis % x.shape.rank))
        return tf.where(inside, tf.gather(values, places.clip(0, size - 1), axis=axis), tf.ones([], x.dtype))

    x = shifted(x, 1) if op.get_attr("exclusive") else x
    for step in range((size - 1).bit_length()):
        x *= shifted(x, 2**step)
    return x


def _diagonal(op: Any, x: Any, offset: Any, _: Any) -> Any:
    if not x.shape.is_fully_defined() or not np.array_equal(constant_of(offset), 0):
        return None
    *batch, rows, columns = x.shape
    return tf.gather(tf.reshape(x, [*batch, -1]), np.arange(min(rows, columns)) * (columns + 1), axis=-1)


def _cross(op: Any, a: Any, b: Any) -> Any:
    def rotated(x: Any, by: int) -> Any:
        return tf.concat([x[..., by:], x[..., :by]], -1)

    return rotated(a, 1) * rotated(b, 2) - rotated(a, 2) * rotated(b, 1)


def _einsum(op: Any, *operands: Any) -> Any:
    """First sums over each label that only one of the two operands has, since the converter cannot."""
    given, _, result = op.get_attr("equation").decode().partition("->")
    terms = given.split(",")
    lone = {label for label in given if label.isalpha() and (given + result).count(label) == 1}
    if len(terms) != 2 or "." in given or not lone:
        return None
    summed = [
        tf.reduce_sum(operand, np.flatnonzero([label in lone for label in term]))
        for term, operand in zip(terms, operands, strict=True)
    ]
    return tf.einsum("".join(label for label in given if label not in lone) + f"->{result}", *summed)


def _inverse_real_fft(op: Any, spectrum: Any, length: Any) -> Any:
    length, bins = constant_of(length), spectrum.shape[-1]
    if length is None or bins is None or length[0] > _MAX_INVERSE_FFT_LENGTH:
        return None
    real, imaginary = (np.fft.irfft(np.eye(bins) * unit, length[0]).astype(np.float32) for unit in (1, 1j))
    parts = spectrum.op.inputs if spectrum.op.type == "Complex" else (tf.math.real(spectrum), tf.math.imag(spectrum))
    return tf.tensordot(parts[0], real, 1) + tf.tensordot(parts[1], imaginary, 1)


def _erfc(op: Any, x: Any) -> Any:
    """erfc(a) = t * exp(p(t) - a * a) with t = 2 / (2 + a), where a polynomial p is right to float32's last digits."""
    from scipy.special import erfcx

    fitted = np.polynomial.Chebyshev.interpolate(lambda t: np.log(erfcx(2 / t - 2) / t), 10, [0, 1])
    size = tf.abs(x)
    t = 2 / (2 + size)
    coefficients = fitted.convert(domain=[0, 1], kind=np.polynomial.Polynomial).coef[::-1]
    tail = t * tf.exp(tf.math.polyval([float(c) for c in coefficients], 2 * t - 1) - x * x)
    return tf.where(x < 0, 2 - tail, tail)


def _erf(op: Any, x: Any) -> Any:
    return 1 - _erfc(op, x)


FORMS: dict[str, Form] = {
    "Acos": lambda _, x: tf.atan2(tf.sqrt((1 - x) * (1 + x)), x),
    "Acosh": lambda _, x: tf.math.log(x + tf.sqrt(x - 1) * tf.sqrt(x + 1)),
    "Asin": lambda _, x: tf.atan2(x, tf.sqrt((1 - x) * (1 + x))),
    "Asinh": lambda _, x: tf.sign(x) * tf.math.log(tf.abs(x) + tf.sqrt(x * x + 1)),
    "Atan": lambda _, x: tf.atan2(x, tf.ones_like(x)),
    "Atanh": lambda _, x: tf.math.log((1 + x) / (1 - x)) / 2,
    "Bincount": _bincount,
    "CombinedNonMaxSuppression": combined_suppression,
    "Cosh": lambda _, x: (tf.exp(x) + tf.exp(-x)) / 2,
    "Cross": _cross,
    "Cumprod": _cumulative_product,
    "DenseBincount": _bincount,
    "EuclideanNorm": lambda op, x, axes: tf.sqrt(tf.reduce_sum(x * x, axes, op.get_attr("keep_dims"))),
    "IRFFT": _inverse_real_fft,
    "LookupTableFindV2": _lookup,
    "LowerBound": _search_sorted,
    "MatrixDiagPartV3": _diagonal,
    "Sinh": lambda _, x: tf.tanh(x) * (tf.exp(x) + tf.exp(-x)) / 2,
    "Sum": _sum_of_squares,
    "Tan": lambda _, x: tf.sin(x) / tf.cos(x),
    "TruncateMod": lambda _, x, y: tf.sign(x) * tf.math.floormod(tf.abs(x), tf.abs(y)),
    "UpperBound": _search_sorted,
    **image_forms.FORMS,
    "XlaCallModule": call_with_fixed_shapes,
}
# The converter takes most uses of these, and does better with them: it turns the Erf of a GELU into one GELU op.
FALLBACK_FORMS: dict[str, Form] = {
    "BatchMatMulV3": _integer_product,
    "Einsum": _einsum,
    "Erf": _erf,
    "Erfc": _erfc,
    "MaxPool": image_forms.max_pool,
}
