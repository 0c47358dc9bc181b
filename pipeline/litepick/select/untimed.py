"""The order of the files where no device of the platform was timed: by a computer's timings, then by the graph."""

from collections.abc import Iterator
from typing import NamedTuple

from litepick.backends import DEFAULT_CPU
from litepick.measure.statistics import compare
from litepick.records.measurement import Measurement
from litepick.select.contender import Contender
from litepick.select.filters import is_proven
from litepick.select.groups import DeviceGroup
from litepick.select.inputs import MeasuredTarget, is_plain
from litepick.select.preference import can_clip, more_accurate_at_no_cost_in_size, preferred

# An x86 processor can flatter int8: published phones gain 1.15 to 2.8 times by it. So only a large gap carries over.
LARGE_GAP = 1.5
# The baseline's file stays if either of these would choose it, so that a gap near the limit cannot flip the choice.
_OTHER_GAPS = (LARGE_GAP / 1.2, LARGE_GAP * 1.2)
_OVERHEAD_MS = 0.02  # a smaller gap is the cost of a call, which differs from one machine to the next
_SAME_COST = 1.25  # of two estimates from the graph
_SAME_COMPUTE_SHARE = 0.1
_MOSTLY_INTEGER = 0.5


class FileOrder(NamedTuple):
    names: list[str]  # of the files that may lead, best first
    by_proxy: bool = False  # a computer's timings ruled out a rival of the first


def untimed_order(group: DeviceGroup) -> FileOrder:
    leads: dict[str, Contender] = {}
    for one in sorted(group.admitted, key=group.policy.tier):
        if one.can_lead and is_plain(one.artifact):
            leads.setdefault(one.artifact.name, one)
    baseline = group.policy.inputs.baseline
    accepted = [step.artifact for step in baseline.chain[-1:]] if baseline else []
    orders = [_order(group, list(leads.values()), gap) for gap in (LARGE_GAP, *_OTHER_GAPS)]
    return next((order for order in orders if order.names[:1] == accepted), orders[0])


def proxy_ratio(one: Contender, other: Contender, gap: float = LARGE_GAP) -> float | None:
    """The latency of one file over the other's, if every computer that timed both finds a large gap the same way."""
    if not one.backend.name == other.backend.name == DEFAULT_CPU:
        return None  # only that delegate is the same library on a computer and on a phone
    ratios = [ratio for proxy in one.inputs.proxies for ratio in _ratio_on(proxy, one, other, gap)]
    if ratios and (max(ratios) < 1 or min(ratios) > 1):
        return max(ratios) if ratios[0] < 1 else min(ratios)
    return None


def _order(group: DeviceGroup, leads: list[Contender], gap: float) -> FileOrder:
    def standing(one: Contender) -> tuple[object, ...]:
        return group.policy.tier(one), not is_proven(one)

    names, by_proxy = [], []
    while leads:
        best = min(map(standing, leads))
        equals = [one for one in leads if standing(one) == best]
        fast = [one for one in equals if all((proxy_ratio(one, other, gap) or 1) <= 1 for other in equals)] or equals
        # Ties are not transitive: a file can tie both with the fastest and with a better one that the fastest beats.
        left = [one for one in fast if not any(_dominates(other, one, gap) for other in equals)] or fast
        least = min(map(_estimated_cost, left))
        chosen = preferred(one.variant for one in left if _estimated_cost(one) <= least * _SAME_COST).artifact.name
        names.append(chosen)
        by_proxy.append(len(fast) < len(equals))
        leads = [one for one in leads if one.artifact.name != chosen]
    return FileOrder(names, any(by_proxy[:1]))


def _dominates(one: Contender, other: Contender, gap: float) -> bool:
    as_fast = (proxy_ratio(one, other, gap) or 1) <= 1 and _estimated_cost(one) <= _estimated_cost(other) * _SAME_COST
    return as_fast and more_accurate_at_no_cost_in_size(one.variant, other.variant)


def _ratio_on(proxy: MeasuredTarget, one: Contender, other: Contender, gap: float) -> Iterator[float]:
    """Nothing if the two were not timed there, and 1 for a small gap."""
    ours, theirs = _timed_on(proxy, one), _timed_on(proxy, other)
    if not (shared := ours.keys() & theirs.keys()):
        return
    # The fewest threads and the fastest runs are what other work on the machine disturbs least.
    sides = ours[min(shared)], theirs[min(shared)]
    first, second = (proxy.timings[side.candidate.label].measured for side in sides)
    if first.best and second.best:
        ratio, difference = first.best / second.best, first.best - second.best
        large = max(ratio, 1 / ratio) > gap
    else:
        found = compare(sides[0].rounds, sides[1].rounds, gap - 1)
        ratio, difference, large = found.ratio, first.typical - second.typical, found.verdict != "tie"
    winner = (one, sides[0]) if ratio < 1 else (other, sides[1])
    yield ratio if large and abs(difference) > _OVERHEAD_MS and _holds_in_the_app(*winner) else 1


def _timed_on(proxy: MeasuredTarget, one: Contender) -> dict[int, Measurement]:
    """The same file and arithmetic, by the number of threads."""
    return {
        int(found.candidate.options.get("threads") or 0): found
        for target, found in one.proxy_checks
        if target is proxy and found.candidate.label in proxy.timings
    }


def _holds_in_the_app(one: Contender, on_proxy: Measurement) -> bool:
    """A computer's runtime may be newer than the app's, and owe its speed to nodes that the app's leaves out."""
    there, in_app = (coverage.compute_share if coverage else None for coverage in (on_proxy.coverage, one.coverage))
    return there is None or in_app is None or in_app >= there - _SAME_COMPUTE_SHARE


def _estimated_cost(one: Contender) -> float:
    """Its time, where the float graph takes 1."""
    artifact = one.artifact
    is_float = artifact.precision in ("fp32", "fp16")
    if one.inputs.trusted_backend and not one.on_cpu:
        return 1 if is_float else 2  # such a platform's accelerators compute in float whatever the file holds
    cost = artifact.relative_cost
    if cost is None:
        integer_share = 1.0 if artifact.integer_compute_share is None else artifact.integer_compute_share
        cost = 1 if is_float else 0.5 if artifact.precision == "int8" and integer_share >= _MOSTLY_INTEGER else 1.5
    taken = one.coverage.compute_share if one.coverage and one.coverage.compute_share is not None else 1
    if can_clip(one.variant):
        cost *= LARGE_GAP / _SAME_COST  # so that only a large gain is worth a limited range
    return cost * (2 - taken)  # what the delegate leaves takes about twice as long
