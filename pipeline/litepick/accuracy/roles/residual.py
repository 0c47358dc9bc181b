"""Recognises an output that is close to an input, as that of an autoencoder or a denoiser is."""

import statistics
from collections.abc import Iterator

import numpy as np

from litepick.accuracy.arithmetic import rms
from litepick.accuracy.roles.evidence import Evidence
from litepick.records.roles import Residual
from litepick.records.rows import Array, Row

# Each is a gain and an offset. The input comes back as it is, or pixels of 0 to 255 come back as 0 to 1 or -1 to 1.
_RESCALINGS = ((1, 0), (1 / 255, 0), (2 / 255, -1))
# These are shares of the input's spread. Below the minimum, the output is a copy of the input but for rounding.
_MIN_RESIDUAL, _MAX_RESIDUAL = 1e-5, 0.6


def recognise_residual(evidence: Evidence) -> Residual | None:
    return next((role for role, share in _candidates(evidence) if _MIN_RESIDUAL < share < _MAX_RESIDUAL), None)


def nearest_input(evidence: Evidence) -> Residual | None:
    """Finds the input that a declared residual is closest to.

    Returns None if no varying input has the output's size.
    """
    return min(_candidates(evidence), key=lambda candidate: candidate[1], default=(None, 0))[0]


def _candidates(evidence: Evidence) -> Iterator[tuple[Residual, float]]:
    """Yields a role for each input of the output's size, with their distance as a share of the input's spread."""
    inputs, size = evidence.inputs, evidence.values[0].size
    for name in (name for name, values in inputs[0].items() if values.size == size) if inputs else ():
        input_values = np.stack([row[name].ravel() for row in inputs]).astype(np.float32)
        # The spread is taken around each position's own mean. Otherwise any two signals with the same large offset
        # would seem close.
        spread = rms(input_values - input_values.mean(axis=0))
        for gain, offset in _RESCALINGS if spread else ():
            role = Residual(input=name, gain=gain, offset=offset)
            distance = statistics.median(
                residual_size(role, *pair) for pair in zip(evidence.values, inputs, strict=False)
            )
            yield role, distance / (gain * spread)


def residual_size(role: Residual, output: Array, inputs: Row) -> float:
    """Returns the root mean square difference between the output and the rescaled input."""
    return rms(output.ravel() - (inputs[role.input].ravel().astype(np.float64) * role.gain + role.offset))
