"""The self-check, which finds a broken driver by running synthetic inputs whose outputs are in the manifest."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from litepick.bundle.loaders.python import Json, Tensors


def pattern_values(pattern: Json, shape: list[int]) -> NDArray[np.float32]:
    """Returns a synthetic input, which is a small grid of pseudo-random values stretched over `shape`.

    The Kotlin and Swift loaders compute exactly the same values.
    """
    # Each cell's value is a 32-bit hash of its number and the seed.
    hashes = np.arange(math.prod(pattern["grid"]), dtype=np.uint32) + np.uint32(pattern["seed"])
    hashes = hashes * np.uint32(0x9E3779B1)
    hashes = (hashes ^ (hashes >> 15)) * np.uint32(0x85EBCA77)
    fractions = (hashes ^ (hashes >> 13)) / 2**32
    cells = (pattern["low"] + (pattern["high"] - pattern["low"]) * fractions).reshape(pattern["grid"])
    cells = np.rint(cells) if pattern.get("whole") else cells
    cell_indices = [np.arange(size) * count // size for size, count in zip(shape, pattern["grid"], strict=True)]
    return np.asarray(cells[np.ix_(*cell_indices)], np.float32)


def self_check_miss(case: Json, inputs: list[Json], run: Callable[[Tensors], Tensors]) -> str | None:
    """Runs one case of a self-check with `run`. Returns what was wrong with the outputs, or None if they pass."""
    outputs = run({spec["name"]: pattern_values(case["inputs"][spec["name"]], spec["shape"]) for spec in inputs})
    for name, expected in case["outputs"].items():
        values = outputs[name].astype(np.float64).ravel()
        if not np.isfinite(values).all():
            return f"the self-check got values that are not finite in {name}"
        error = math.sqrt(np.mean((values[expected["positions"]] - expected["values"]) ** 2))
        if error > expected["tolerance"]:
            return f"the self-check missed {name} by {error:.3g}; the tolerance is {expected['tolerance']}"
    return None
