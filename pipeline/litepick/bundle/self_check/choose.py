"""Picks the two patterns to ship, the output values to compare, and the tolerances."""

import itertools
from dataclasses import dataclass

import numpy as np

from litepick.bundle.self_check.observe import Observed
from litepick.records.manifest import Expected, Pattern, SelfCheckCase
from litepick.records.rows import Array

_VALUES_PER_OUTPUT = 16

# A tolerance is the largest of three amounts.
# The first is a share of the distance between the two cases. It is under a half, because any constant output is at
# least half of that distance from one of them.
_SHARE_OF_GAP = 0.4
# The second is a multiple of how far the output moves when the input is jittered or other kernels are used.
_TIMES_VARIATION = 4
# The third is a share of the output's largest value. It is more than an int8 step, and much more than an fp16 one.
_SHARE_OF_SCALE = 0.01


@dataclass(frozen=True)
class Choice:
    cases: list[SelfCheckCase]
    catches_constants: bool


@dataclass(frozen=True)
class _Probe:
    """The positions and the tolerance that would be shipped for one output, for one pair of patterns."""

    columns: Array
    tolerance: float
    gap: float  # the root mean square of the difference between the two patterns' values
    size: float  # the root mean square of the values, for the pattern where it is larger
    margin: float  # how clearly the pair is told apart, as a share of the output's scale

    @property
    def catches_constants(self) -> bool:
        return self.tolerance < self.gap / 2

    @property
    def is_useful(self) -> bool:
        """Whether the check would fail a constant output, or at least an output of zeros."""
        return self.catches_constants or self.tolerance < self.size / 2


def choose(
    patterns: list[dict[str, Pattern]], outputs: dict[str, Observed], min_relative_tolerance: float = 0
) -> Choice:
    """`min_relative_tolerance` is a share of the size of the expected values."""
    usable = [
        i
        for i in range(len(patterns))
        if all(np.isfinite(observed.variation[i]).all() for observed in outputs.values())
    ]
    pairs = {
        pair: {name: _probe(output, pair, min_relative_tolerance) for name, output in outputs.items()}
        for pair in itertools.combinations(usable, 2)
    }
    if not pairs:
        return Choice([], catches_constants=False)
    best = max(pairs, key=lambda pair: _score(list(pairs[pair].values())))
    probes = {name: probe for name, probe in pairs[best].items() if probe.is_useful}
    cases = [
        SelfCheckCase(inputs=patterns[i], outputs={name: _expected(outputs[name], probes[name], i) for name in probes})
        for i in best
    ]
    return Choice(cases if probes else [], any(probe.catches_constants for probe in probes.values()))


def _probe(output: Observed, pair: tuple[int, int], min_relative_tolerance: float) -> _Probe:
    values, variation = output.values[list(pair)], output.variation[list(pair)]
    differences = values[0] - values[1]
    # Half of the positions are spread evenly, to notice an output that is partly wrong. The others are the positions
    # that tell the two cases apart best.
    most_distinct = np.argsort(_TIMES_VARIATION * variation.max(axis=0) - np.abs(differences), kind="stable")
    spread = np.linspace(0, len(differences) - 1, _VALUES_PER_OUTPUT // 2).astype(int)
    columns = np.sort(list(dict.fromkeys([*spread, *most_distinct[:_VALUES_PER_OUTPUT]]))[:_VALUES_PER_OUTPUT])
    gap, size = float(_rms(differences[columns])), float(_rms(values[:, columns]).max())
    needed = max(_TIMES_VARIATION * float(_rms(variation[:, columns]).max()), _SHARE_OF_SCALE * output.scale)
    return _Probe(
        columns=columns,
        tolerance=max(_SHARE_OF_GAP * gap, needed, min_relative_tolerance * size),
        gap=gap,
        size=size,
        margin=(_SHARE_OF_GAP * gap - needed) / output.scale,
    )


def _score(probes: list[_Probe]) -> tuple[int, int, float]:
    return (
        sum(probe.catches_constants for probe in probes),
        sum(probe.is_useful for probe in probes),
        sum(probe.margin for probe in probes),
    )


def _rms(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(values**2, axis=-1)))


def _expected(output: Observed, probe: _Probe, pattern: int) -> Expected:
    return Expected(
        positions=output.positions[probe.columns].tolist(),
        # Few digits, so that hosts which differ in the last bit usually write the same manifest.
        values=[float(f"{value:.4g}") for value in output.values[pattern, probe.columns]],
        tolerance=float(f"{probe.tolerance:.3g}"),
    )
