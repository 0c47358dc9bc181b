"""Summarises the times of single runs as a `Round`, for the runners that get those times."""

from collections.abc import Sequence
from statistics import fmean, median

from litepick.records.measurement import Round

_MAX_SAMPLES_KEPT = 100


def round_of(samples_ms: Sequence[float]) -> Round:
    ordered = sorted(samples_ms)
    kept = min(len(samples_ms), _MAX_SAMPLES_KEPT)
    return Round(
        typical_ms=median(ordered),
        p95_ms=ordered[len(ordered) * 95 // 100],
        mean_ms=fmean(ordered),
        runs=len(ordered),
        samples_ms=[samples_ms[index * len(samples_ms) // kept] for index in range(kept)],
    )
