"""A tensor of a graph, and the values of a constant one.

NumPy is imported only where values are asked for, since `inspect` needs none and should start quickly.
"""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from litepick.tflite.flatbuffer import Table

if TYPE_CHECKING:
    from litepick.records.rows import Array

Shape = tuple[int, ...]

NEW = 2**31  # the index of a tensor that no subgraph lists yet

# The `struct` code of each type whose values take whole bytes.
_CODES = {
    **{"float16": "e", "float32": "f", "float64": "d", "bool": "?"},
    **{"int8": "b", "int16": "h", "int32": "i", "int64": "q"},
    **{"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"},
}
_MAX_PARAMETERS = 1024


class Quantization(NamedTuple):
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @property
    def per_channel(self) -> bool:
        return len(self.scales) > 1


@dataclass(slots=True, eq=False)
class Tensor:
    """Tensors are compared and hashed by identity. `ABSENT`, the only false one, stands for an omitted operand."""

    index: int
    name: str
    dtype: str  # NumPy's name where it has one, such as float32 or bool; otherwise int4, string, resource and so on
    shape: Shape
    shape_signature: Shape = ()  # `shape`, with -1 where the app may resize it
    quantization: Quantization | None = None
    # A constant's bytes. They are never changed in place, so tensors and copies of a graph can share them.
    data: memoryview | None = field(default=None, repr=False)
    is_variable: bool = False
    is_sparse: bool = False
    # Weights that are quantized in blocks keep their scales and zero points in two other tensors.
    block_parameters: tuple["Tensor", ...] = field(default=(), kw_only=True, repr=False)
    # Its record in the file that it was read from. Saving takes from there whatever this class has no field for.
    stored: Table | None = field(default=None, kw_only=True, repr=False)

    def __bool__(self) -> bool:
        return self.index >= 0

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def item_size(self) -> int:
        """The bytes that one value takes. It is 0 for int4, text and other types whose values cannot be read."""
        return struct.calcsize(_CODES[self.dtype]) if self.dtype in _CODES else 0

    @property
    def scale(self) -> float:
        """The scale of the whole tensor. As in the runtime, it is 0 if there is none, or one for each channel."""
        return self.quantization.scales[0] if self.quantization and not self.quantization.per_channel else 0.0

    @property
    def zero_point(self) -> int:
        return self.quantization.zero_points[0] if self.quantization and not self.quantization.per_channel else 0

    @property
    def is_dense_constant(self) -> bool:
        """Whether the file holds every one of its values, each in whole bytes."""
        if self.data is None or self.is_sparse or not self.item_size:
            return False
        return len(self.data) == self.size * self.item_size

    def values(self) -> "Array":
        """Returns a constant's values in its own type and shape. The array must not be changed."""
        import numpy as np

        if self.data is None or not self.item_size:
            raise ValueError(f"The tensor {self.name!r} is not a constant of plain numbers.")
        flat = np.frombuffer(self.data, self.dtype)
        if self.is_sparse and self.stored:
            from litepick.tflite.sparse import densify

            return densify(flat, self.shape, self.stored)
        return flat.reshape(self.shape)

    def real_values(self) -> "Array":
        """Returns the numbers that a constant stands for."""
        return self.dequantize(self.values())

    def dequantize(self, values: "Array") -> "Array":
        """Returns the float32 numbers that these values of a quantized tensor stand for. Other values stay the same."""
        import numpy as np

        if self.quantization is None or values.dtype.kind not in "iu":
            return values
        scales, zero_points, axis = self.quantization
        along = [-1 if index == min(axis, values.ndim - 1) else 1 for index in range(values.ndim)]
        scale, zero_point = (np.array(numbers, np.float32).reshape(along) for numbers in (scales, zero_points))
        return np.asarray((values.astype(np.float32) - zero_point) * scale)

    def numbers(self) -> tuple[Any, ...]:
        """Returns `values` as a flat tuple, without NumPy. It is empty unless this is a dense constant."""
        if not self.is_dense_constant:
            return ()
        return struct.unpack(f"<{self.size}{_CODES[self.dtype]}", self.data or b"")

    def ints(self) -> tuple[int, ...]:
        """Returns the numbers of a small integer constant, such as axes or paddings, and nothing for other tensors."""
        return self.numbers() if "int" in self.dtype and self.size <= _MAX_PARAMETERS else ()

    def set_values(self, values: "Array") -> None:
        """Makes this a dense constant with the array's type and shape. The array must not be changed afterwards."""
        if values.shape != self.shape:
            self.shape = self.shape_signature = values.shape
        self.dtype, self.is_sparse = values.dtype.name, False
        self.data = memoryview(values.ravel().view("uint8").data)

    def like(self, **changes: Any) -> Self:
        """Returns a new tensor that differs from this one only by `changes`, and is in no subgraph yet."""
        return replace(self, index=NEW, **changes)


ABSENT = Tensor(-1, "", "absent", ())


def constant(values: "Array", name: str = "", quantization: Quantization | None = None) -> Tensor:
    tensor = Tensor(NEW, name, values.dtype.name, values.shape, quantization=quantization)
    tensor.set_values(values)
    return tensor


def constant_of_numbers(numbers: Iterable[float], shape: Shape | None = None, dtype: str = "int32") -> Tensor:
    """Works as `constant` does, without NumPy. By default the result is a vector."""
    listed = list(numbers)
    data = memoryview(struct.pack(f"<{len(listed)}{_CODES[dtype]}", *listed))
    return Tensor(NEW, "", dtype, (len(listed),) if shape is None else shape, data=data)
