"""Expands a sparse constant, of which a file holds only the values that are not zero."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from litepick.records.rows import Array
from litepick.tflite.flatbuffer import Table


def densify(values: Array, shape: tuple[int, ...], stored: Table) -> Array:
    """Expands the values of a sparse tensor into a dense array.

    `stored` is the tensor's record in its file, which says where each of the values belongs.

    The values are listed level by level. A level is an axis of blocks or an axis within a block, and it either has
    every position or lists the ones that it has.
    """
    sparsity = stored.unpack(schema.Tensor, schema.TensorT).sparsity
    places = np.zeros((0, 1), np.int64)  # a row for each level so far, and a column for each entry
    for level in sparsity.dimMetadata:
        if level.format == schema.DimensionType.DENSE:
            counts, indices = level.denseSize, np.tile(np.arange(level.denseSize), places.shape[1])
        else:
            counts, indices = np.diff(np.asarray(level.arraySegments.values, np.int64)), level.arrayIndices.values
        places = np.vstack([places.repeat(counts, axis=1), indices])
    levels = np.argsort(sparsity.traversalOrder)
    position = places[levels[: len(shape)]]
    for axis, level in zip([] if sparsity.blockMap is None else sparsity.blockMap, levels[len(shape) :], strict=True):
        position[axis] = position[axis] * sparsity.dimMetadata[level].denseSize + places[level]
    dense = np.zeros(shape, values.dtype)
    dense[tuple(position)] = values
    return dense
