"""Implements the functions that both Core ML formats have, under the names of their MIL ops."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from litepick.records.rows import Array

Function = Callable[..., Any]

UNARY: dict[str, Function] = {
    **{name: getattr(np, name) for name in ("abs", "ceil", "exp", "floor", "round", "sign", "sqrt", "logical_not")},
    **{
        name: getattr(np, name)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "atanh")
    },
    "erf": special.erf,
    "sigmoid": special.expit,
}
GELU: dict[str, Function] = {
    "EXACT": lambda x: x * special.ndtr(x),
    "TANH_APPROXIMATION": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x))),
}
REDUCTIONS: dict[str, Function] = {
    **{name: getattr(np, name) for name in ("sum", "mean", "prod", "max", "min")},
    "l2_norm": lambda x, **over: np.sqrt(np.sum(x * x, **over)),
}
_SCATTERS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def standardize(x: Array, axes: tuple[int, ...], epsilon: float) -> Any:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def top_k(x: Array, count: int, axis: int, *, smallest: bool) -> list[Array]:
    places = np.argsort(x if smallest else -x, axis, kind="stable").take(range(count), axis)
    return [np.take_along_axis(x, places, axis), places]


def cumulative_sum(x: Array, axis: int, *, exclusive: bool, reverse: bool) -> Array:
    rows = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    sums = np.concatenate([np.zeros_like(rows[:1]), rows[:-1]]).cumsum(0) if exclusive else rows.cumsum(0)
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, axis)


def scatter(x: Array, places: Array, updates: Array, axis: int, mode: str) -> Array:
    index: Any = (*[slice(None)] * (axis % x.ndim), places.astype(int))
    updated = x.copy()
    if mode == "update":
        updated[index] = updates
    else:
        _SCATTERS[mode].at(updated, index, updates)
    return updated


def normalize_response(x: Array, size: int, alpha: float, beta: float, k: float) -> Any:
    squares = np.pad(x * x, [(0, 0), (size // 2, size // 2), (0, 0), (0, 0)])
    return x / (k + alpha / size * sum(squares[:, start : start + x.shape[1]] for start in range(size))) ** beta


def space_to_depth(x: Array, block: int) -> Array:
    batch, channels, height, width = x.shape
    blocks = x.reshape(batch, channels, height // block, block, width // block, block).transpose(0, 3, 5, 1, 2, 4)
    return blocks.reshape(batch, -1, height // block, width // block)


def depth_to_space(x: Array, block: int) -> Array:
    batch, _, height, width = x.shape
    blocks = x.reshape(batch, block, block, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    return blocks.reshape(batch, -1, height * block, width * block)


def as_input(values: Array, feature: Any) -> Array:
    """Returns the values as the model receives them.

    Core ML turns a picture of [height, width, RGB or grey] into [1, channels, height, width], with the channels in the
    model's own order.
    """
    if not feature.type.HasField("imageType"):
        return values
    image = feature.type.imageType
    planes = np.moveaxis(
        values.reshape(image.height, image.width, 1 if image.colorSpace == image.GRAYSCALE else 3), -1, 0
    )
    return planes[None, :: -1 if image.colorSpace == image.BGR else 1]


def classify(probabilities: Array, labels: list[str]) -> list[Any]:
    """Returns the likeliest label, and a dictionary of every label's probability."""
    return [labels[probabilities.argmax()], dict(zip(labels, probabilities.flat, strict=True))]


def draw(distribution: str, first: float, second: float, shape: Any) -> Any:
    """Draws random numbers from a fixed seed, so that a stage's outputs are the same every time."""
    return getattr(np.random.default_rng(0), distribution)(first, second, tuple(shape))
