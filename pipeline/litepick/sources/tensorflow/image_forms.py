"""Writes pooling, resizing and cropping ops with built-in ops."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from litepick.sources.tensorflow.rebuild import constant_of


def max_pool(op: Any, x: Any) -> Any:
    """Covers a max pool that has explicit padding, or that pools across channels."""
    size, strides = op.get_attr("ksize"), op.get_attr("strides")
    if op.get_attr("data_format") != b"NHWC" or not x.shape.is_fully_defined():
        return None
    if size[3] > 1:
        return tf.reduce_max(tf.reshape(x, [*x.shape[:3], -1, size[3]]), -1)
    if op.get_attr("padding") != b"EXPLICIT":
        return None
    padded = tf.pad(x, np.reshape(op.get_attr("explicit_paddings"), (4, 2)), constant_values=x.dtype.min)
    return tf.nn.max_pool2d(padded, size, strides, "VALID")


def _pool_3d(op: Any, x: Any) -> Any:
    """Pools within each frame, and then across the frames. That gives the same maximum and the same mean."""
    if op.get_attr("data_format") != b"NDHWC" or not x.shape.is_fully_defined():
        return None
    pool = tf.nn.max_pool2d if op.type == "MaxPool3D" else tf.nn.avg_pool2d
    size, strides, padding = op.get_attr("ksize"), op.get_attr("strides"), op.get_attr("padding").decode()
    batch, depth, *frame = x.shape
    frames = pool(tf.reshape(x, [-1, *frame]), size[2:4], strides[2:4], padding)
    pooled = pool(tf.reshape(frames, [batch, depth, -1, frame[-1]]), [size[1], 1], [strides[1], 1], padding)
    return tf.reshape(pooled, [batch, -1, *frames.shape[1:]])


def _resize(op: Any, x: Any, *parameters: Any) -> Any:
    """Expresses a resize as one matrix product for each axis, or returns None unless all its sizes are fixed.

    Resizing is linear along each axis, so the op itself gives the matrix when it is run on an identity matrix.
    """
    fixed = [constant_of(parameter) for parameter in parameters]
    if not x.shape.is_fully_defined() or any(value is None for value in fixed):
        return None
    options = {attr.name: op.get_attr(attr.name) for attr in op.op_def.attr if attr.name != "T"}
    x = tf.cast(x, tf.float32)
    for axis in (0, 1):
        # The second axis of the identity is one pixel wide, with no scaling and no shift.
        along = zip(("size", "scale", "translation"), fixed, (1, 1, 0), strict=False)
        arguments = {name: np.array([value[axis], unchanged], value.dtype) for name, value, unchanged in along}
        with tf.init_scope():
            identity = tf.eye(x.shape[1])[None, :, None, :]
            matrix = getattr(tf.raw_ops, op.type)(images=identity, **arguments, **options)[0, :, 0].numpy()
        # Each pass moves the resized axis behind the other, so that two passes restore the order.
        x = tf.transpose(tf.tensordot(x, matrix, [[1], [1]]), [0, 1, 3, 2])
    return x


def _crop_and_resize(op: Any, images: Any, boxes: Any, image_of_box: Any, crop_size: Any) -> Any:
    crop_size = constant_of(crop_size)
    if crop_size is None or not images.shape.is_fully_defined():
        return None
    _, height, width, channels = images.shape
    pixels = tf.reshape(tf.cast(images, tf.float32), [-1, channels])

    def neighbours(axis: int, size: int) -> tuple[list[tuple[Any, Any]], Any]:
        """For each box and position on the axis, returns the pixels to mix, their weights, and if it is inside."""
        start, end, count = boxes[:, axis, None], boxes[:, axis + 2, None], int(crop_size[axis])
        if count > 1:
            point = start * (size - 1) + np.arange(count, dtype=np.float32) * ((end - start) * (size - 1) / (count - 1))
        else:
            point = (start + end) * (size - 1) / 2
        inside = (point >= 0) & (point <= size - 1)
        point = tf.clip_by_value(point, 0, size - 1)
        if op.get_attr("method") == b"nearest":
            return [(tf.cast(point + 0.5, tf.int32), tf.ones_like(point))], inside
        share = point - tf.floor(point)
        return [(tf.cast(point, tf.int32), 1 - share), (tf.cast(tf.math.ceil(point), tf.int32), share)], inside

    (rows, rows_inside), (columns, columns_inside) = neighbours(0, height), neighbours(1, width)
    crops = sum(
        tf.gather(pixels, ((image_of_box[:, None] * height + row) * width)[:, :, None] + column[:, None, :])
        * (row_weight[:, :, None] * column_weight[:, None, :])[..., None]
        for row, row_weight in rows
        for column, column_weight in columns
    )
    inside = rows_inside[:, :, None] & columns_inside[:, None, :]
    return tf.where(tf.expand_dims(inside, -1), crops, op.get_attr("extrapolation_value"))


def _adjust_contrast(op: Any, x: Any, factor: Any) -> Any:
    mean = tf.reduce_mean(x, [-3, -2], keepdims=True)
    return (x - mean) * factor + mean


FORMS: dict[str, Callable[..., Any]] = {
    "AdjustContrastv2": _adjust_contrast,
    "AvgPool3D": _pool_3d,
    "CropAndResize": _crop_and_resize,
    "MaxPool3D": _pool_3d,
    "ResizeArea": _resize,
    "ResizeBicubic": _resize,
    "ScaleAndTranslate": _resize,
}
