"""The result of calibration, which every variant with integer activations reads."""

from litepick.records.base import Record


class Ranges(Record):
    subgraph: int
    # The lowest and highest value, by tensor index. A tensor that was ever infinite, or always zero, is left out,
    # since no scale could fit it.
    tensors: dict[int, tuple[float, float]]
    input_means: dict[int, list[float]] = {}  # by node index: the mean of each channel that goes into it
    reach: dict[int, list[float]] = {}  # by tensor index: the share of the tensor's range that each channel uses
