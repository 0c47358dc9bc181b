"""An output that is close to an input, as an autoencoder's or a denoiser's is. Its user reads their difference."""

import statistics
from collections.abc import Iterator

import numpy as np

from litepick.accuracy.arithmetic import rms
from litepick.accuracy.roles.evidence import Evidence
from litepick.records.roles import Residual
from litepick.records.rows import Array, Row

# Gain and offset: the input as it is, or pixels of 0 to 255 that come back as 0 to 1 or as -1 to 1.
_RESCALINGS = ((1, 0), (1 / 255, 0), (2 / 255, -1))
# As shares of the input's spread. Below the first, the output is a copy of the input but for rounding.
_MIN_RESIDUAL, _MAX_RESIDUAL = 1e-5, 0.6


def recognise_residual(evidence: Evidence) -> Residual | None:
    return next((role for role, share in _candidates(evidence) if _MIN_RESIDUAL < share < _MAX_RESIDUAL), None)


def nearest_input(evidence: Evidence) -> Residual | None:
    """For an output that is declared to be a residual. None if no input has its size."""
    return min(_candidates(evidence), key=lambda found: found[1], default=(None, 0))[0]


def _candidates(evidence: Evidence) -> Iterator[tuple[Residual, float]]:
    """Each input of the output's size, with the output's distance from it as a share of its spread."""
    inputs, size = evidence.inputs, evidence.values[0].size
    for name in (name for name, values in inputs[0].items() if values.size == size) if inputs else ():
        given = np.stack([row[name].ravel() for row in inputs]).astype(np.float32)
        # Around each position's own mean, or any two signals with one large offset would be close.
        spread = rms(given - given.mean(axis=0))
        for gain, offset in _RESCALINGS if spread else ():
            role = Residual(input=name, gain=gain, offset=offset)
            distance = statistics.median(
                residual_size(role, *pair) for pair in zip(evidence.values, inputs, strict=False)
            )
            yield role, distance / (gain * spread)


def residual_size(role: Residual, output: Array, inputs: Row) -> float:
    return rms(output.ravel() - (inputs[role.input].ravel().astype(np.float64) * role.gain + role.offset))
