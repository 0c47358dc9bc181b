"""Translates the ops that work along whole axes: reductions, softmax and normalisation."""

from collections.abc import Sequence

import numpy as np

from litepick.records.rows import Array
from litepick.variants.coreml.library import mb
from litepick.variants.coreml.translate.elementwise import NO_EPSILON
from litepick.variants.coreml.translate.op import Op, Translation
from litepick.variants.coreml.translate.values import Value, Var, along, binary, channels_first, per_axis, unary

_MIN_L2_NORM = 1e-6  # as in TFLite's kernel


def reduce(name: str, x: Value, axes: Sequence[int]) -> Value:
    """Applies the MIL op `reduce_<name>`, and keeps the reduced axes with size 1."""

    def build(var: Var, flags: list[bool]) -> Var:
        return getattr(mb, f"reduce_{name}")(x=var, axes=np.flatnonzero(flags), keep_dims=True)

    return per_axis(x, [axis in axes or axis - x.rank in axes for axis in range(x.rank)], False, build)


def find(name: str, x: Value, axis: int) -> Value:
    """Returns the index of the largest or smallest value along an axis. `name` is `argmax` or `argmin`."""
    indices = along(x, axis, lambda var, place: getattr(mb, f"reduce_{name}")(x=var, axis=place, keep_dims=True))
    return _without(indices, [axis])


def _without(x: Value, axes: Sequence[int]) -> Value:
    return x.reshape(size for axis, size in enumerate(x.shape) if axis not in axes and axis - x.rank not in axes)


def _reduction(name: str) -> Translation:
    def translate(op: Op, x: Value, axes: Value) -> Value:
        result = reduce(name, x.cast("fp32") if name == "mean" else x.numeric, axes.ints())
        return result if op["keep_dims"] else _without(result, axes.ints())

    return translate


def softmax(x: Value) -> Value:
    return along(x, -1, lambda var, axis: mb.softmax(x=var, axis=axis))


def _log_softmax(op: Op, x: Value) -> Value:
    shifted = x - reduce("max", x, [-1])
    return shifted - unary("log", reduce("sum", unary("exp", shifted), [-1]))


def _top_k(op: Op, x: Value, count: Value) -> list[Value]:
    return [Value.of(var) for var in mb.topk(x=x.var(), k=count.ints()[0], axis=-1)]


def _cumulative_sum(op: Op, x: Value, axis: Value) -> Value:
    settings = {"exclusive": op["exclusive"], "reverse": op["reverse"]}
    return along(x, axis.ints()[0], lambda var, place: mb.cumsum(x=var, axis=place, **settings))


def _bucketize(op: Op, x: Value) -> Value:
    reached = binary("greater_equal", x.cast("fp32").reshape([-1, 1]), np.array(op["boundaries"], np.float32))
    return reduce("sum", reached.cast("int32"), [1]).reshape(x.shape)


def _response_normalization(op: Op, x: Value) -> Value:
    order = channels_first(4)
    size = 2 * op["radius"] + 1
    # Core ML divides alpha by the window's size.
    settings = {"size": size, "alpha": op["alpha"] * size, "beta": op["beta"], "k": max(op["bias"], NO_EPSILON)}
    return Value.of(mb.local_response_norm(x=x.var(order), **settings), order)


def _layer_norm(op: Op, x: Value) -> Value:
    axes = sorted(x.order.index(axis) for axis in op["axes"])
    scale, offset = (Value.constant(op[name]).with_rank(x.rank) for name in ("scale", "offset"))
    settings = {"x": x.var(x.order), "axes": axes, "epsilon": max(op["epsilon"], NO_EPSILON)}
    # In group and instance normalisation the scale varies along other axes too.
    if any(max(scale.shape[axis], offset.shape[axis]) > 1 for axis in range(x.rank) if axis not in op["axes"]):
        return Value.of(mb.layer_norm(**settings), x.order) * scale + offset

    def over_the_axes(values: Value) -> Array:
        whole = np.broadcast_to(values.array(), x.shape).transpose(x.order)
        return whole[tuple(slice(None) if axis in axes else 0 for axis in range(x.rank))].copy()

    return Value.of(mb.layer_norm(gamma=over_the_axes(scale), beta=over_the_axes(offset), **settings), x.order)


OPS: dict[str, Translation] = {
    "ARG_MAX": lambda _, x, axis: find("argmax", x.numeric, *axis.ints()),
    "ARG_MIN": lambda _, x, axis: find("argmin", x.numeric, *axis.ints()),
    "BUCKETIZE": _bucketize,
    "CUMSUM": _cumulative_sum,
    "L2_NORMALIZATION": lambda _, x: x / binary("maximum", reduce("l2_norm", x, [-1]), _MIN_L2_NORM),
    "LOCAL_RESPONSE_NORMALIZATION": _response_normalization,
    "LOG_SOFTMAX": _log_softmax,
    "MEAN": _reduction("mean"),
    "REDUCE_ALL": _reduction("min"),
    "REDUCE_ANY": _reduction("max"),
    "REDUCE_MAX": _reduction("max"),
    "REDUCE_MIN": _reduction("min"),
    "REDUCE_PROD": _reduction("prod"),
    "SOFTMAX": lambda op, x: softmax(x if op["beta"] == 1 else x * op["beta"]),
    "SUM": _reduction("sum"),
    "TOPK_V2": _top_k,
    # Made by `fusion`.
    "LAYER_NORM": _layer_norm,
}
