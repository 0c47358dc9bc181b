"""Adds the nodes of a spectrogram. Every tensor has the axes [batch, time, 1, channels], which suits all delegates."""

import numpy as np

from litepick.records.rows import Array
from litepick.tflite.adding import NodeAdder
from litepick.tflite.tensor import Shape, Tensor, constant, constant_of_numbers

_TIME_AXIS, _CHANNEL_AXIS = 1, 3


class SoundNodes(NodeAdder):
    def binary(self, op: str, x: Tensor, other: Tensor | Array | float) -> Tensor:
        operand = other if isinstance(other, Tensor) else constant(np.array(other, np.float32, ndmin=1))
        return self.op(op, [x, operand], x.shape)

    def over_clip(self, op: str, x: Tensor) -> Tensor:
        """Reduces all of each clip's values to one."""
        for axis in (axis for axis in (_TIME_AXIS, _CHANNEL_AXIS) if x.shape[axis] > 1):
            shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
            x = self.op(op, [x, constant_of_numbers([axis])], shape, keep_dims=True)
        return x

    def mean_of_clip(self, x: Tensor) -> Tensor:
        """The quantizer leaves DIV and SUM in float. Dividing first keeps the running sum small enough for fp16."""
        return self.over_clip("SUM", self.binary("DIV", x, x.size // x.shape[0]))

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return x if x.shape == shape else self.op("RESHAPE", [x, constant_of_numbers(shape)], shape)

    def transpose(self, x: Tensor, order: Shape) -> Tensor:
        return self.op("TRANSPOSE", [x, constant_of_numbers(order)], tuple(x.shape[axis] for axis in order))

    def part(self, x: Tensor, start: int, steps: int, channels: int) -> Tensor:
        """Returns the first channels of these time steps."""
        shape = (x.shape[0], steps, x.shape[2], channels)
        if shape == x.shape:
            return x
        return self.op("SLICE", [x, constant_of_numbers([0, start, 0, 0]), constant_of_numbers(shape)], shape)

    def pad_time(self, x: Tensor, before: int, after: int, *, reflect: bool = False) -> Tensor:
        if not (before or after):
            return x
        paddings = constant_of_numbers([0, 0, before, after, 0, 0, 0, 0], (4, 2))
        shape = (x.shape[0], before + x.shape[_TIME_AXIS] + after, *x.shape[2:])
        if reflect:
            return self.op("MIRROR_PAD", [x, paddings], shape, mode="REFLECT")
        return self.op("PAD", [x, paddings], shape)

    def fit_time(self, x: Tensor, steps: int) -> Tensor:
        """Cuts off the end, or adds zeros there."""
        return self.part(self.pad_time(x, 0, max(steps - x.shape[_TIME_AXIS], 0)), 0, steps, x.shape[_CHANNEL_AXIS])

    def join_channels(self, parts: list[Tensor]) -> Tensor:
        shape = (*parts[0].shape[:_CHANNEL_AXIS], sum(part.shape[_CHANNEL_AXIS] for part in parts))
        return parts[0] if len(parts) == 1 else self.op("CONCATENATION", parts, shape, axis=_CHANNEL_AXIS)

    # These are the ops that `real_fourier` needs.

    def regroup(self, x: Tensor, rows: int, columns: int) -> Tensor:
        return self.reshape(x, (*x.shape[:2], rows, columns))

    def swap(self, x: Tensor) -> Tensor:
        return self.transpose(x, (0, 1, 3, 2))

    def project(self, x: Tensor, matrix: Array) -> Tensor:
        count = matrix.shape[1]
        weights = constant(np.ascontiguousarray(matrix.T[:, None, None], np.float32))
        inputs = [x, weights, constant(np.zeros(count, np.float32))]
        return self.op("CONV_2D", inputs, (*x.shape[:_CHANNEL_AXIS], count), padding="VALID", stride_h=1, stride_w=1)

    def scale(self, x: Tensor, factors: Array) -> Tensor:
        return self.binary("MUL", x, factors)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return self.binary("ADD", x, y)

    def first_columns(self, x: Tensor, count: int) -> Tensor:
        return self.part(x, 0, x.shape[_TIME_AXIS], count)
