"""Works out the nodes that read only constants."""

from collections.abc import Callable
from typing import Any

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.axes import axis_of, form_of, pairs
from litepick.variants.rewrite.builder import RESHAPES, Builder
from litepick.variants.rewrite.constants import constant, from_array, size_in_bytes, values
from litepick.variants.rewrite.draft import NoMatch, Step, require
from litepick.variants.rewrite.regions import order_of
from litepick.variants.rewrite.rules.registry import simplifies

_MAX_GROWTH_BYTES = 2**20
# By the name of the numpy function that does the same.
_FUNCTIONS = {
    **{"ADD": "add", "SUB": "subtract", "MUL": "multiply", "POW": "power", "MAXIMUM": "maximum", "MINIMUM": "minimum"},
    **{"FLOOR_DIV": "floor_divide", "FLOOR_MOD": "mod", "NEG": "negative", "ABS": "abs", "SQUARE": "square"},
    **{"SQRT": "sqrt", "EXP": "exp", "LOG": "log", "SIN": "sin", "COS": "cos", "TANH": "tanh", "SIGN": "sign"},
    **{"FLOOR": "floor", "CEIL": "ceil", "ROUND": "rint", "ZEROS_LIKE": "zeros_like", "TILE": "tile"},
    **{"EQUAL": "equal", "NOT_EQUAL": "not_equal", "LESS": "less", "LESS_EQUAL": "less_equal", "GREATER": "greater"},
    **{"GREATER_EQUAL": "greater_equal", "LOGICAL_AND": "logical_and", "LOGICAL_OR": "logical_or"},
    **{"LOGICAL_NOT": "logical_not", "SELECT_V2": "where", "BROADCAST_TO": "broadcast_to", "RANGE": "arange"},
}
_REDUCTIONS = {"MEAN": "mean", "SUM": "sum", "REDUCE_MAX": "max", "REDUCE_MIN": "min", "REDUCE_PROD": "prod"}
_OTHERS = "DIV RSQRT RELU CAST FILL CONCATENATION PACK GATHER EMBEDDING_LOOKUP SLICE STRIDED_SLICE PAD BROADCAST_ARGS"


@simplifies(" ".join([*RESHAPES, "TRANSPOSE", "SHAPE", "RANK", *_FUNCTIONS, *_REDUCTIONS, _OTHERS]))
def fold_constants(b: Builder, node: Step) -> Tensor | None:
    x, y = node.input(), node.output
    if node.op in ("SHAPE", "RANK"):
        return constant(x.shape if node.op == "SHAPE" else [x.rank], dtype=y.dtype)
    if node.op in (*RESHAPES, "TRANSPOSE") and b.stored(x):
        return b.transpose(x, order_of(node)) if node.op == "TRANSPOSE" else b.rearranged(x, y.shape)
    if not all(one.is_constant and not one.quantization for one in node.inputs):
        return None
    require(size_in_bytes(y) <= sum(map(size_in_bytes, node.inputs)) + _MAX_GROWTH_BYTES)
    import numpy as np

    try:
        with np.errstate(all="ignore"):
            result = _evaluate(np, node, [values(one) for one in node.inputs])
            low, high = {"NONE": (None, None), "RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}[
                node.activation
            ]
            return from_array(np.asarray(result if low is None else np.clip(result, low, high)).astype(y.dtype))
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise NoMatch from None  # the runtime will report what is wrong with the node


def _evaluate(np: Any, node: Step, xs: list[Any]) -> Any:
    if node.op in _FUNCTIONS:
        return getattr(np, _FUNCTIONS[node.op])(*xs)
    if node.op in _REDUCTIONS:
        axes = {axis_of(int(axis), xs[0].ndim) for axis in xs[1].flat}
        return getattr(np, _REDUCTIONS[node.op])(xs[0], axis=tuple(axes))
    require(not node.options.get("batch_dims"))
    others: dict[str, Callable[[], Any]] = {
        "DIV": lambda: xs[0] / xs[1],
        "RSQRT": lambda: 1 / np.sqrt(xs[0]),
        "RELU": lambda: np.maximum(xs[0], 0),
        "CAST": lambda: xs[0],
        "FILL": lambda: np.full(xs[0], xs[1]),
        "CONCATENATION": lambda: np.concatenate(xs, node.options["axis"]),
        "PACK": lambda: np.stack(xs, node.options["axis"]),
        "GATHER": lambda: np.take(xs[0], xs[1], node.options["axis"]),
        "EMBEDDING_LOOKUP": lambda: xs[1][xs[0]],
        "PAD": lambda: np.pad(xs[0], xs[1]),
        "BROADCAST_ARGS": lambda: np.broadcast_shapes(*map(tuple, xs)),
    }
    if node.op in others:
        return others[node.op]()
    form = form_of(node)
    taken = zip(pairs(form.actions, (0, 1)), form.shapes[1], strict=True)
    return xs[0][np.ix_(*(start + stride * np.arange(count) for (start, stride), count in taken))]
