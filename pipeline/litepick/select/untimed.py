"""Orders a platform's files when none of its devices was timed: by estimated cost, and a computer's timings.

A computer's timings only compare files of one kind. They never choose between a float file and an integer one, because
an x86 processor without int8 dot products runs float faster, while nearly every phone runs int8 faster.
"""

from typing import NamedTuple

from litepick.backends import DEFAULT_CPU
from litepick.measure.statistics import compare
from litepick.records.measurement import Measurement
from litepick.select.contender import Contender
from litepick.select.filters import is_proven
from litepick.select.groups import DeviceGroup
from litepick.select.inputs import MeasuredTarget, is_plain
from litepick.select.preference import can_clip, more_accurate_at_no_cost_in_size, preferred
from litepick.tflite.cost import slowdown_from_plain_kernels

# A computer's timings count only if one file is at least this many times as fast as the other.
LARGE_GAP = 1.5
# The baseline's file stays if either of these would choose it, so that a gap near the limit cannot flip the choice.
_NEARBY_GAPS = (LARGE_GAP / 1.2, LARGE_GAP * 1.2)
_CALL_OVERHEAD_MS = 0.02  # a smaller difference is the cost of a call, which varies between machines
_MAX_TIED_COST_RATIO = 1.25  # estimates that are closer than this count as equal
# An integer file that passed the gate rules out a float file if its cost is below this share of the float file's.
_MAX_INTEGER_COST_SHARE = 0.95
_MAX_COMPUTE_SHARE_LOST = 0.1  # on the app's runtime, for a computer's timing to count
# An accelerator that may come first without being timed computes in float, so it gets a float file if there is one.
_QUANTIZED_FILE_PENALTY = 2


class FileOrder(NamedTuple):
    names: list[str]  # of the files that may come first in a chain, with the best first
    by_proxy: bool = False  # whether a computer's timings ruled out a rival of the best file


def untimed_order(group: DeviceGroup) -> FileOrder:
    best_by_file: dict[str, Contender] = {}
    for contender in sorted(group.admitted, key=group.policy.tier):
        if contender.can_lead and is_plain(contender.artifact):
            best_by_file.setdefault(contender.artifact.name, contender)
    baseline = group.policy.inputs.baseline
    baseline_file = [step.artifact for step in baseline.chain[-1:]] if baseline else []
    orders = [_order(group, list(best_by_file.values()), gap) for gap in (LARGE_GAP, *_NEARBY_GAPS)]
    return next((order for order in orders if order.names[:1] == baseline_file), orders[0])


def proxy_ratio(first: Contender, second: Contender, gap: float = LARGE_GAP) -> float | None:
    """Returns the first file's latency over the second's, as the computer that found the smallest gap measured it.

    Returns None unless every computer that timed both files found a large gap in the same direction.
    """
    if not first.backend.name == second.backend.name == DEFAULT_CPU:
        return None  # only that delegate is the same library on a computer and on a phone
    if first.artifact.has_float_weights != second.artifact.has_float_weights:
        return None
    ratios = [ratio for proxy in first.inputs.proxies if (ratio := _ratio_on(proxy, first, second, gap)) is not None]
    if ratios and max(ratios) < 1:
        return max(ratios)
    if ratios and min(ratios) > 1:
        return min(ratios)
    return None


def _order(group: DeviceGroup, remaining: list[Contender], gap: float) -> FileOrder:
    def rank(contender: Contender) -> tuple[object, ...]:
        return group.policy.tier(contender), not is_proven(contender)

    names: list[str] = []
    by_proxy = False
    while remaining:
        best_rank = min(map(rank, remaining))
        rivals = [file for file in remaining if rank(file) == best_rank]
        rivals = [file for file in rivals if not any(_integers_win(rival, file) for rival in rivals)]
        fast = [file for file in rivals if not any(_is_slower(file, rival, gap) for rival in rivals)] or rivals
        # Ties are not transitive: a file can tie with the fastest file and with a better one that the fastest beats.
        undominated = [file for file in fast if not any(_dominates(rival, file, gap) for rival in rivals)] or fast
        cost_limit = min(map(_ranking_cost, undominated)) * _MAX_TIED_COST_RATIO
        chosen = preferred(file.variant for file in undominated if _ranking_cost(file) <= cost_limit).artifact.name
        if not names:
            by_proxy = len(fast) < len(rivals)
        names.append(chosen)
        remaining = [file for file in remaining if file.artifact.name != chosen]
    return FileOrder(names, by_proxy)


def _integers_win(integer: Contender, other: Contender) -> bool:
    """Whether the first file is an integer one, and enough of a gain over the second, a float one, to rule it out.

    A file that computes in half precision gains only on newer phones, and is larger, so it loses even a tie.
    """
    if integer.artifact.has_float_weights or not other.artifact.has_float_weights:
        return False
    share = _MAX_TIED_COST_RATIO if other.artifact.fp16_arithmetic else _MAX_INTEGER_COST_SHARE
    return _ranking_cost(integer) < _ranking_cost(other) * share


def _is_slower(first: Contender, second: Contender, gap: float) -> bool:
    ratio = proxy_ratio(first, second, gap)
    return ratio is not None and ratio > 1


def _dominates(first: Contender, second: Contender, gap: float) -> bool:
    """Whether the first file is as fast and as small as the second, and more accurate."""
    if _is_slower(first, second, gap) or _ranking_cost(first) > _ranking_cost(second) * _MAX_TIED_COST_RATIO:
        return False
    return more_accurate_at_no_cost_in_size(first.variant, second.variant)


def _ratio_on(proxy: MeasuredTarget, first: Contender, second: Contender, gap: float) -> float | None:
    """Returns None if this computer did not time both files, and 1 if the gap that it found does not count."""
    first_runs, second_runs = _timed_on(proxy, first), _timed_on(proxy, second)
    if not (thread_counts := first_runs.keys() & second_runs.keys()):
        return None
    # Other work on the machine has the least effect on the fewest threads and on the fastest inferences.
    first_run, second_run = first_runs[min(thread_counts)], second_runs[min(thread_counts)]
    first_ms, second_ms = (proxy.timings[run.candidate.label].measured for run in (first_run, second_run))
    if first_ms.best and second_ms.best:
        ratio, difference = first_ms.best / second_ms.best, first_ms.best - second_ms.best
        is_large = max(ratio, 1 / ratio) > gap
    else:
        comparison = compare(first_run.rounds, second_run.rounds, gap - 1)
        ratio, difference = comparison.ratio, first_ms.typical - second_ms.typical
        is_large = comparison.verdict != "tie"
    faster, faster_run = (first, first_run) if ratio < 1 else (second, second_run)
    counts = is_large and abs(difference) > _CALL_OVERHEAD_MS and _is_as_delegated_in_the_app(faster, faster_run)
    return ratio if counts else 1


def _timed_on(proxy: MeasuredTarget, contender: Contender) -> dict[int, Measurement]:
    """Returns this computer's timings of the same file with the same arithmetic, by the number of threads."""
    return {
        int(measurement.candidate.options.get("threads") or 0): measurement
        for target, measurement in contender.proxy_checks
        if target is proxy and measurement.candidate.label in proxy.timings
    }


def _is_as_delegated_in_the_app(contender: Contender, run: Measurement) -> bool:
    """A computer's runtime may be newer than the app's, and be fast only because it delegates more nodes."""
    on_computer = run.coverage.compute_share if run.coverage else None
    in_app = contender.coverage.compute_share if contender.coverage else None
    return on_computer is None or in_app is None or in_app >= on_computer - _MAX_COMPUTE_SHARE_LOST


def _ranking_cost(contender: Contender) -> float:
    """Returns the file's estimated time, where the converted graph takes 1, with the penalties that policy adds."""
    artifact, coverage = contender.artifact, contender.coverage
    if contender.inputs.trusted_backend and not contender.on_cpu:
        return 1 if artifact.has_float_weights else _QUANTIZED_FILE_PENALTY
    cost = 1 if artifact.relative_cost is None else artifact.relative_cost
    if can_clip(contender.variant):
        # With this penalty, a file whose range is limited must win by `LARGE_GAP` to rule out one whose range is not.
        cost *= LARGE_GAP / _MAX_TIED_COST_RATIO
    if coverage and coverage.compute_share is not None:
        cost *= slowdown_from_plain_kernels(coverage.compute_share)
    return cost
