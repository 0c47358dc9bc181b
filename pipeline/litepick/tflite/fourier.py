"""Writes the Fourier transform of real frames as small matrix products, since no delegate takes RFFT2D.

One matrix for the whole transform would take 1 MB for frames of 512 values, which is more than most keyword models
weigh. So a frame is laid out as a grid and transformed along its columns and then along its rows, which is one step of
the Cooley-Tukey algorithm. The matrices then take 20 kB, and the work falls to a quarter.
"""

import math
from typing import Protocol, TypeVar

import numpy as np

from litepick.records.rows import Array

T = TypeVar("T")

_MAX_LENGTH_FOR_ONE_MATRIX = 128


class GridOps(Protocol[T]):
    """Ops on tensors of the shape [batch, frames, rows, columns]."""

    def regroup(self, x: T, rows: int, columns: int) -> T:
        """Reshapes the last two axes."""

    def swap(self, x: T) -> T:
        """Transposes the last two axes."""

    def project(self, x: T, matrix: Array) -> T:
        """Returns `x @ matrix`."""

    def scale(self, x: T, factors: Array) -> T:
        """Multiplies each column by its factor."""

    def add(self, x: T, y: T) -> T: ...

    def first_columns(self, x: T, count: int) -> T: ...


def real_fourier(ops: GridOps[T], frames: T, length: int) -> tuple[T, T]:
    """Returns the real and imaginary parts of `numpy.fft.rfft`, for frames of the shape [batch, frames, 1, length]."""
    bins = length // 2 + 1
    rows = max(divisor for divisor in range(1, math.isqrt(length) + 1) if length % divisor == 0)
    if rows == 1 or length <= _MAX_LENGTH_FOR_ONE_MATRIX:
        whole = _roots_of_unity(length, bins, length)
        return ops.project(frames, whole.real), ops.project(frames, whole.imag)
    columns = length // rows
    by_column = ops.swap(ops.regroup(frames, rows, columns))

    # Each column is transformed into its real parts followed by its imaginary parts. The result y must then be
    # multiplied by the twiddle factors t, and y * t = y * t.real + (i * y) * t.imag.
    down_columns, twiddles = _roots_of_unity(rows, rows, rows), np.tile(_roots_of_unity(columns, rows, length), 2)
    terms = []
    for matrix, factors in ((down_columns, twiddles.real), (1j * down_columns, twiddles.imag)):
        transformed = ops.project(by_column, np.hstack([matrix.real, matrix.imag]))
        terms.append(ops.scale(ops.regroup(transformed, 1, 2 * length), factors.ravel()))
    # In each of these rows, real and imaginary parts alternate.
    by_row = ops.swap(ops.regroup(ops.add(*terms), 2 * columns, rows))

    needed_columns = math.ceil(bins / rows)
    along_rows = _roots_of_unity(columns, needed_columns, columns)
    alternating = np.stack([along_rows, 1j * along_rows], axis=1).reshape(2 * columns, needed_columns)

    def bins_in_order(matrix: Array) -> T:
        spectrum = ops.regroup(ops.swap(ops.project(by_row, matrix)), 1, needed_columns * rows)
        return ops.first_columns(spectrum, bins)

    return bins_in_order(alternating.real), bins_in_order(alternating.imag)


def _roots_of_unity(rows: int, columns: int, period: int) -> Array:
    return np.exp(-2j * np.pi * (np.outer(np.arange(rows), np.arange(columns)) % period) / period)
