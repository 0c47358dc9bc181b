"""The table of substitutes, keyed by op."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

Substitute = Callable[..., Any]
_Function = TypeVar("_Function", bound=Substitute)

# The key is an op, with or without its overload, and whether the call reads or gives complex numbers.
SUBSTITUTES: dict[tuple[Any, bool], Substitute] = {}


class Call(NamedTuple):
    """What is known about one use of an op. A substitute gets this if it has a keyword-only parameter `call`."""

    op: Any
    constants: dict[str, Any]  # a NumPy array for each argument that does not depend on the inputs, by its name
    meta: dict[str, Any]  # of the graph's node
    readers: list[str]  # the names of the ops that read the result
    results_read: set[int]  # for an op with several results, the positions of those that are used
    model_bytes: int  # the size of all the model's weights
    keeps_int64: bool  # whether the converter is told to keep 64-bit integers


def replaces(*ops: Any, on_complex: bool = False) -> Callable[[_Function], _Function]:
    """Returns a decorator that enters a function in the table.

    The function gets all of the op's positional arguments, with the defaults filled in, and tensors of fixed shapes.
    It returns the op's result, or `NotImplemented` to leave this call to the converter.
    """

    def register(substitute: _Function) -> _Function:
        for op in ops:
            if SUBSTITUTES.setdefault((op, on_complex), substitute) is not substitute:
                raise ValueError(f"{op} has two substitutes.")
        return substitute

    return register


def constant(values: Any) -> torch.Tensor:
    """Returns a float32 constant. PyTorch's ops would be traced into the graph, so substitutes compute with NumPy."""
    return torch.tensor(np.ascontiguousarray(values, np.float32))


def per_axis(values: int | list[int], axes: int) -> list[int]:
    """Expands an argument such as a stride, of which one value may stand for every axis."""
    listed = [values] if isinstance(values, int) else list(values)
    return listed * axes if len(listed) == 1 else listed
