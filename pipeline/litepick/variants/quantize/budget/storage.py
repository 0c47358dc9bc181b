"""The ways to store one array of weights, with an estimate of the bytes and the error of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from litepick.core.download_size import deflated_size
from litepick.records.rows import Array, spread_over
from litepick.variants.quantize.budget.codebook import ENTRIES, CodedTable, block_size_for, code_scales, code_table
from litepick.variants.quantize.budget.weights import WeightArray
from litepick.variants.quantize.composition import LOOKUPS, weights_of
from litepick.variants.quantize.gptq import Rounder

_MAX_INT8 = 127
_MAX_INT4 = 7  # not -8, for which LiteRT's plain dense kernel gives wrong answers
_STEPS = tuple(0.04 * 1.25**power for power in range(17))
_INT4_CLIPPING = np.linspace(1, 0.4, 13, dtype=np.float32)  # as shares of a channel's largest weight
# The run lengths of the stages, for 8, 6, 5, 4.5, 4, 3.7, 3, 2.7, 2 and 1 bits a value.
_RUN_LENGTHS = ((1,), (2, 4), (2, 8), (2, 16), (2,), (3, 8), (4, 8), (3,), (4,), (8,))
_SAMPLED_WEIGHTS = 2**16
_SAMPLED_FOR_CODEBOOKS = 2**18  # a codebook suits a small sample better than it would suit the whole table
_BYTES_PER_SCALE, _DEFLATED_BYTES_PER_SCALE = 12, 4  # each comes with a zero point of 8 bytes
_BYTES_PER_LOOKUP = 600  # the nodes that read one codebook


@dataclass(frozen=True)
class Int8Levels:
    """int8 weights. With a coarser step they use fewer levels, so they compress better and run just as fast."""

    step: float = 0  # as a share of the weights' root mean square; 0 is the finest step that int8 allows


@dataclass(frozen=True)
class Int4:
    pass


@dataclass(frozen=True)
class Codebooks:
    run_lengths: tuple[int, ...]

    @property
    def bits(self) -> float:
        return sum(8 / length for length in self.run_lengths)


Storage = Int8Levels | Int4 | Codebooks
PLAIN_INT8 = Int8Levels()


@dataclass(frozen=True)
class IntegerWeights:
    values: Array  # int8, in the weights' shape
    scales: Array  # one, or one for each index of the first axis
    bits: int

    def real_values(self) -> Array:
        return np.asarray(self.values * _along_first_axis(self.scales, self.values))

    def packed(self) -> Array:
        """Returns the bytes as a file holds them, in one row for each index of the first axis."""
        rows = self.values.reshape(len(self.values), -1).view(np.uint8)
        return rows if self.bits == 8 else np.asarray(rows[:, 0::2] & 0x0F | rows[:, 1::2] << 4)


Stored = IntegerWeights | CodedTable


class Estimate(NamedTuple):
    disk: float  # in bytes
    download: float
    squared_error: float  # the mean over the weights, with plain rounding


def storages_for(array: WeightArray, *, int4: bool, fewer_levels: bool) -> Iterator[Storage]:
    yield PLAIN_INT8
    if fewer_levels:
        yield from map(Int8Levels, _STEPS)
    if int4 and array.allows_int4:
        yield Int4()
    if array.is_table:
        yield from (Codebooks(lengths) for lengths in _RUN_LENGTHS if block_size_for(array.values.shape[1], lengths))


def store(array: WeightArray, storage: Storage, rounder: Rounder | None) -> Stored:
    return _store(array, storage, slice(None), rounder)


def estimate(array: WeightArray, storage: Storage, signatures: int) -> Estimate:
    """Works from some of the rows, so that it takes the same short time for any array.

    The `signatures` of a text model share its weights, but each has its own nodes and its own copy of the scales.
    """
    lookups = signatures * sum(node.op in LOOKUPS for node in array.readers.values())
    values = array.values
    wanted = _SAMPLED_FOR_CODEBOOKS if isinstance(storage, Codebooks) else _SAMPLED_WEIGHTS
    rows = spread_over(len(values), max(wanted * len(values) // values.size, 1))
    stored, factor = _store(array, storage, rows, None), len(values) / len(rows)
    error = float(np.square(stored.real_values() - values[rows], dtype=np.float64).mean())
    if isinstance(stored, CodedTable):
        parts = [*stored.stages, stored.scales]
        books = sum(part.book.nbytes + lookups * _BYTES_PER_LOOKUP for part in parts)
        disk, download = (sum(size(part.codes.tobytes()) for part in parts) for size in (len, deflated_size))
        return Estimate(disk * factor + books, download * factor + books, error)
    packed, scales = stored.packed().tobytes(), len(stored.scales) - 1
    # A lookup of int4 rows reads two codebooks: one of pairs, and one of scales.
    books = 2 * lookups * _BYTES_PER_LOOKUP + 12 * ENTRIES if stored.bits == 4 and lookups else 0
    # The finished graph holds the scales of a dynamic-range int8 dense layer once, as the factors of a MUL.
    is_dense = all(node.op != "CONV_2D" for node in array.readers.values())
    is_factor = is_dense and stored.bits == 8 and array.calibrated_scales is None
    copies = signatures * len({weights_of(node) for node in array.readers.values()})
    scale_bytes = _DEFLATED_BYTES_PER_SCALE if is_factor else copies * _BYTES_PER_SCALE
    return Estimate(
        (len(packed) + scales * scale_bytes) * factor + books,
        (deflated_size(packed) + scales * _DEFLATED_BYTES_PER_SCALE) * factor + books,
        error,
    )


def _store(array: WeightArray, storage: Storage, rows: slice | list[int], rounder: Rounder | None) -> Stored:
    values = array.values[rows]
    if isinstance(storage, Codebooks):
        return code_table(values, storage.run_lengths)
    per_channel = array.int4_per_channel if isinstance(storage, Int4) else array.per_channel
    channels = values.reshape(len(values) if per_channel else 1, -1)
    if isinstance(storage, Int4):
        bits, limit, scales = 4, _MAX_INT4, _int4_scales(channels)
    else:
        # One scale must hold the largest weight of all, even if that is not among these rows.
        largest = np.abs(channels).max(axis=1) if per_channel else array.largest
        coarse = storage.step * np.sqrt(np.square(channels).mean(axis=1))
        bits, limit, scales = 8, _MAX_INT8, np.maximum(largest / _MAX_INT8, coarse)
    if (finest := array.calibrated_scales) is not None:
        scales = np.maximum(scales, finest[rows] if per_channel and len(finest) > 1 else finest.max())
    # A channel of zeros may have any scale, but the kernels refuse a scale of zero.
    scales = np.where(scales > np.finfo(np.float32).tiny, scales, scales.max() or 1).astype(np.float32)
    if bits == 4 and array.has_lookups:
        scales = code_scales(scales[:, None]).values()[:, 0]
    steps = values / _along_first_axis(scales, values)
    integers = rounder.round(steps, limit) if rounder else np.rint(steps).clip(-limit, limit).astype(np.int8)
    return IntegerWeights(integers, scales, bits)


def _int4_scales(channels: Array) -> Array:
    """int4 has so few levels that clipping a channel's largest weights often costs less than a coarser step."""
    candidates = np.maximum(_INT4_CLIPPING[:, None] * np.abs(channels).max(axis=1) / _MAX_INT4, 1e-38)
    errors = []
    for scales in candidates:
        steps = channels / scales[:, None]
        errors.append(np.square(steps - np.rint(steps).clip(-_MAX_INT4, _MAX_INT4)).sum(axis=1) * np.square(scales))
    return np.asarray(candidates[np.argmin(errors, axis=0), np.arange(len(channels))])


def _along_first_axis(scales: Array, values: Array) -> Array:
    return scales.reshape(-1, *[1] * (values.ndim - 1))
