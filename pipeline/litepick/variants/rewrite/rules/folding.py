"""Replaces a node that reads only constants with its result.

NumPy is imported only once there is such a node, since `inspect` should start quickly.
"""

import math
from typing import Any

from litepick.tflite.tensor import Shape, Tensor, constant, constant_of_numbers
from litepick.variants.rewrite.axes import (
    WRONG_SHAPES,
    AxisRole,
    axis_view,
    paddings,
    positive_axis,
    starts_and_strides,
)
from litepick.variants.rewrite.builder import Builder, broadcast
from litepick.variants.rewrite.constants import require_dense_constant
from litepick.variants.rewrite.matching import require
from litepick.variants.rewrite.operands import RESHAPES
from litepick.variants.rewrite.permutations import with_size
from litepick.variants.rewrite.regions import transpose_order
from litepick.variants.rewrite.rules.registry import simplifies
from litepick.variants.rewrite.working_graph import WorkingNode

_MAX_GROWTH_BYTES = 2**20
_ACTIVATION_BOUNDS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
# These three tables name the NumPy function that does the same as each op.
_ARITHMETIC = {
    **{"ADD": "add", "SUB": "subtract", "MUL": "multiply", "DIV": "divide", "POW": "power"},
    **{"MAXIMUM": "maximum", "MINIMUM": "minimum", "FLOOR_DIV": "floor_divide", "FLOOR_MOD": "mod"},
    **{"NEG": "negative", "ABS": "abs", "SQUARE": "square", "SQRT": "sqrt", "EXP": "exp", "LOG": "log"},
    **{"SIN": "sin", "COS": "cos", "TANH": "tanh", "SIGN": "sign", "FLOOR": "floor", "CEIL": "ceil", "ROUND": "rint"},
}
_ELEMENTWISE = {
    **_ARITHMETIC,
    **{"EQUAL": "equal", "NOT_EQUAL": "not_equal", "LESS": "less", "LESS_EQUAL": "less_equal", "GREATER": "greater"},
    **{"GREATER_EQUAL": "greater_equal", "LOGICAL_AND": "logical_and", "LOGICAL_OR": "logical_or"},
    **{"LOGICAL_NOT": "logical_not", "SELECT_V2": "where", "ZEROS_LIKE": "zeros_like", "CAST": "asarray"},
}
_REDUCTIONS = {"MEAN": "mean", "SUM": "sum", "REDUCE_MAX": "max", "REDUCE_MIN": "min", "REDUCE_PROD": "prod"}
_OTHER_OPS = """RSQRT RELU TILE BROADCAST_TO FILL RANGE BROADCAST_ARGS CONCATENATION PACK GATHER EMBEDDING_LOOKUP PAD
    SLICE STRIDED_SLICE SELECT SQUARED_DIFFERENCE LOGISTIC GATHER_ND FULLY_CONNECTED RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR CUMSUM BATCH_MATMUL SOFTMAX"""


@simplifies(" ".join([*RESHAPES, "TRANSPOSE", "SHAPE", "RANK", *_ELEMENTWISE, *_REDUCTIONS, _OTHER_OPS]))
def fold_constants(builder: Builder, node: WorkingNode) -> Tensor:
    """op(constants) -> constant, and shape(x) -> constant"""
    x, y = node.input(), node.output
    if node.op in ("SHAPE", "RANK"):
        require(y.dtype in ("int32", "int64"), "its result is not an integer")
        return constant_of_numbers(x.shape if node.op == "SHAPE" else [x.rank], dtype=y.dtype)
    if node.op in (*RESHAPES, "TRANSPOSE"):
        require(builder.stored(x), "the input is not a constant")
        if node.op == "TRANSPOSE":
            return builder.transpose(x, transpose_order(node))
        return builder.rearranged(x, y.shape)
    require(all(operand.is_constant for operand in node.inputs if operand), "not every input is a constant")
    require(not any(operand.quantization for operand in node.inputs), "a constant is quantized")
    for operand in filter(None, node.inputs):
        require_dense_constant(operand)
    require(y.item_size, "its result is not made of plain numbers")
    growth = y.size * y.item_size - sum(operand.size * operand.item_size for operand in node.inputs if operand)
    require(growth <= _MAX_GROWTH_BYTES, "the result would make the file much larger")
    import numpy as np

    with np.errstate(all="ignore"):
        result = np.asarray(_evaluate(node))
        if node.activation != "NONE":
            is_known = node.activation in _ACTIVATION_BOUNDS and result.dtype.kind in "fi"
            require(is_known, "litepick cannot compute its fused activation")
            result = np.asarray(np.clip(result, *_ACTIVATION_BOUNDS[node.activation]))
        return constant(result.astype(y.dtype))


def _evaluate(node: WorkingNode) -> Any:
    """Computes the node with NumPy. Constants that the runtime would reject raise `NoMatch`, so the node stays."""
    import numpy as np

    def require_result(shape: Shape) -> None:
        require(min(shape, default=1) >= 1 and math.prod(shape) == node.output.size, WRONG_SHAPES)

    arrays = [operand.values() for operand in node.inputs if operand]
    x = arrays[0]
    if node.op in _ELEMENTWISE:
        require_result(broadcast(*(array.shape for array in arrays)))
        require(node.op not in _ARITHMETIC or all(array.dtype != bool for array in arrays), "it computes with booleans")
        if node.op == "POW" and arrays[1].dtype.kind != "f":
            require(arrays[1].min() >= 0, "it has a negative integer exponent")
        return getattr(np, _ELEMENTWISE[node.op])(*arrays)
    if node.op in _REDUCTIONS:
        axes = {positive_axis(axis, x.ndim) for axis in node.input(1).numbers()}
        return getattr(np, _REDUCTIONS[node.op])(x, axis=tuple(axes))
    match node.op:
        case "RSQRT":
            return 1 / np.sqrt(x)
        case "RELU":
            return np.maximum(x, 0)
        case "LOGISTIC":
            return 1 / (1 + np.exp(-x.astype(float)))
        case "SQUARED_DIFFERENCE":
            require_result(broadcast(x.shape, arrays[1].shape))
            require(bool not in (x.dtype, arrays[1].dtype), "it computes with booleans")
            return np.square(x - arrays[1])
        case "SELECT":
            axis_view(node)  # checks the shapes
            return np.where(*arrays)
        case "CUMSUM":
            require(not (node.options["exclusive"] or node.options["reverse"]), "it is reversed or exclusive")
            return np.cumsum(x, axis_view(node).actions.index(AxisRole.NAMED))
        case "SOFTMAX":
            axis_view(node)  # checks the shapes
            scores = x.astype(float) * node.options["beta"]
            powers = np.exp(scores - scores.max(-1, keepdims=True))
            return powers / powers.sum(-1, keepdims=True)
        case "BATCH_MATMUL":
            axis_view(node)  # checks the ranks
            flags = node.options["adj_x"], node.options["adj_y"]
            left, right = (array.swapaxes(-1, -2) if flag else array for array, flag in zip(arrays, flags, strict=True))
            require(left.shape[-1] == right.shape[-2], WRONG_SHAPES)
            require_result((*broadcast(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1]))
            return left.astype(float) @ right.astype(float)
        case "FULLY_CONNECTED":
            return _dense(node)
        case "RESIZE_BILINEAR" | "RESIZE_NEAREST_NEIGHBOR":
            return _resized(node)
        case "GATHER_ND":
            points = arrays[1]
            require(points.ndim and points.shape[-1] <= x.ndim, WRONG_SHAPES)
            depth = points.shape[-1]
            require_result((*points.shape[:-1], *x.shape[depth:]))
            require(((points >= 0) & (points < x.shape[:depth])).all(), "an index is out of range")
            return x[tuple(np.moveaxis(points, -1, 0))]
        case "TILE":
            axis_view(node)  # checks the shapes
            return np.tile(x, node.input(1).numbers())
        case "BROADCAST_TO":
            shape = node.input(1).numbers()
            require_result(shape)
            require(broadcast(x.shape, shape) == shape, WRONG_SHAPES)
            return np.broadcast_to(x, shape)
        case "FILL":
            require_result(node.input().numbers())
            require(arrays[1].size == 1, WRONG_SHAPES)
            return np.full(node.output.shape, arrays[1].reshape(()))
        case "RANGE":
            require(all(array.size == 1 and array.dtype.kind in "fi" for array in arrays), WRONG_SHAPES)
            start, stop, step = (array.item() for array in arrays)
            require(step and abs((stop - start) / step - node.output.size) <= 1, WRONG_SHAPES)
            return np.arange(arrays[0].flat[0], arrays[1].flat[0], arrays[2].flat[0])
        case "BROADCAST_ARGS":
            return broadcast(*(operand.numbers() for operand in node.inputs))
        case "CONCATENATION":
            axis_view(node)  # checks the shapes
            return np.concatenate(arrays, node.options["axis"])
        case "PACK":
            require(all(array.shape == x.shape for array in arrays), WRONG_SHAPES)
            return np.stack(arrays, positive_axis(node.options["axis"], x.ndim + 1))
        case "GATHER" | "EMBEDDING_LOOKUP":
            require(not node.options.get("batch_dims"), "it has batch dimensions")
            table, indices = arrays if node.op == "GATHER" else arrays[::-1]
            axis = positive_axis(node.options.get("axis", 0), table.ndim)
            require_result(with_size(table.shape, axis, indices.size))
            rows = table.shape[axis]
            require(-rows <= int(indices.min()) and int(indices.max()) < rows, "an index is out of range")
            return np.take(table, indices, axis)
        case "PAD":
            return np.pad(x, paddings(axis_view(node).actions))
        case _:  # SLICE and STRIDED_SLICE
            view = axis_view(node)
            ranges = zip(starts_and_strides(view.actions), view.shapes[1], strict=True)
            return x[np.ix_(*(start + stride * np.arange(count) for (start, stride), count in ranges))]


def _dense(node: WorkingNode) -> Any:
    axis_view(node)  # checks the shapes
    require(all(x.dtype == "float32" for x in (*node.inputs, node.output) if x), "it is not a float32 node")
    weights, bias = node.input(1).values(), node.input(2)
    require(not bias or bias.shape == weights.shape[:1], WRONG_SHAPES)
    # In float64, the order in which this machine's library adds up the products does not reach the float32 result.
    product = node.input().values().reshape(-1, weights.shape[1]).astype(float) @ weights.T.astype(float)
    return product + bias.values() if bias else product


def _resized(node: WorkingNode) -> Any:
    """Resizes along the height, and then along the width."""
    import numpy as np

    x, y, options = node.input(), node.output, node.options
    require(x.dtype == y.dtype == "float32", "it is not a float32 node")
    require(x.rank == 4 and y.shape == (x.shape[0], *node.input(1).numbers(), x.shape[3]), WRONG_SHAPES)
    require(y.rank == 4 and not (options["align_corners"] and options["half_pixel_centers"]), WRONG_SHAPES)
    values = x.values()
    for axis in (1, 2):
        old, new = x.shape[axis], y.shape[axis]
        scale = (old - 1) / (new - 1) if options["align_corners"] and new > 1 else old / new
        offset = 0.5 if options["half_pixel_centers"] else 0
        if node.op == "RESIZE_NEAREST_NEIGHBOR":
            # The kernel computes in float32, whose rounding decides between two pixels that are equally near.
            centres = ((np.arange(new) + offset).astype(np.float32) * np.float32(scale)).astype(float)
            nearest = np.floor(centres + 0.5 if options["align_corners"] else centres)
            values = values.take(nearest.astype(int).clip(0, old - 1), axis)
            continue
        positions = ((np.arange(new) + offset) * scale - offset).clip(0, old - 1)
        before, after = (values.take(rounded(positions).astype(int), axis) for rounded in (np.floor, np.ceil))
        fractions = (positions % 1).reshape(with_size((1,) * 4, axis, new))
        values = before * (1 - fractions) + after * fractions
    return values
