"""Decides which candidates deserve more device time, because that could change which one is chosen.

It does no I/O and knows nothing of the policy, so it must leave enough data for any policy. An app normally ships one
variant for its whole chain, so what matters is each delegate's best candidate on every variant that might be shipped.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import median

from litepick.backends import DEFAULT_CPU, PLAIN_CPU
from litepick.measure.statistics import NEGLIGIBLE_GAP, compare, estimate, sustained
from litepick.records.candidate import Candidate
from litepick.records.measurement import Measurement, cold_ms

# With fewer rounds than this, an interval is too wide for `diff` to see a real regression.
MIN_RELIABLE_ROUNDS = 8
_MAX_NEAR_RATIO = 1.15
_MAX_HEAT_SLOWDOWN = 2
_NEGLIGIBLE_MS = 0.005
_FAR_BEHIND_RATIO, _MIN_FAR_BEHIND_MS = 5, 200
_CAN_WAIT_RATIO, _MIN_CAN_WAIT_MS = 3, 5


def close_calls(timed: Sequence[Measurement]) -> set[Candidate]:
    """Returns the candidates to time in the next pass.

    It includes both sides of a close call, so that their rounds can be compared in pairs.
    """
    delegate_bests = _best_of_each_delegate(timed)
    if not delegate_bests:
        return set()
    leader = min(delegate_bests, key=cold_ms)
    pairs = [(leader, other) for other in timed if other is not leader]
    for variant in {measurement.candidate.variant for measurement in timed if _is_near(measurement, leader)}:
        group = [measurement for measurement in timed if measurement.candidate.variant == variant]
        best = _best_of_each_delegate(group)
        delegate_bests += best
        pairs += combinations(best, 2)
        pairs += [
            (top, measurement)
            for top in best
            for measurement in group
            if measurement is not top and _same_delegate(measurement, top)
        ]
    due = [
        measurement
        for measurement in delegate_bests
        if len(measurement.rounds) < MIN_RELIABLE_ROUNDS or estimate(measurement.rounds).noisy
    ]
    due += [measurement for measurement in timed if _has_wide_interval(measurement, leader)]
    due += [measurement for pair in pairs if _is_undecided(*pair) for measurement in pair]
    return {measurement.candidate for measurement in due}


def far_behind(timed: Sequence[Measurement]) -> list[Candidate]:
    """Returns the candidates on the plain kernels that are too slow to be worth a second round.

    They are the last step of a chain whatever their timings are, and would take most of the device's time.
    """
    return [measurement.candidate for measurement in _slow_fallbacks(timed, _FAR_BEHIND_RATIO, _MIN_FAR_BEHIND_MS)]


def can_wait(timed: Sequence[Measurement]) -> set[Candidate]:
    """Returns the slow candidates on the plain kernels whose file is not among the fastest, by the rounds so far.

    On the host they need no further round, unless they become a close call.
    """
    if not timed:
        return set()
    leader = min(timed, key=cold_ms)
    leading = {measurement.candidate.variant for measurement in timed if _is_near(measurement, leader)}
    slow = _slow_fallbacks(timed, _CAN_WAIT_RATIO, _MIN_CAN_WAIT_MS)
    return {measurement.candidate for measurement in slow if measurement.candidate.variant not in leading}


def _slow_fallbacks(timed: Sequence[Measurement], ratio: float, min_ms: float) -> list[Measurement]:
    """Returns those on the plain kernels that take over `min_ms`, and over `ratio` times their file's on XNNPACK."""
    on_xnnpack = [measurement for measurement in timed if measurement.candidate.delegate == DEFAULT_CPU]
    return [
        measurement
        for measurement in timed
        if measurement.candidate.delegate == PLAIN_CPU
        and cold_ms(measurement) > min_ms
        and any(
            other.candidate.variant == measurement.candidate.variant and cold_ms(measurement) > ratio * cold_ms(other)
            for other in on_xnnpack
        )
    ]


def next_finalist(timed: Sequence[Measurement], challengers: int) -> Candidate | None:
    """Returns the next candidate for a sustained run, or None when no more are needed.

    The best candidate of each delegate comes first. Up to `challengers` others follow, which may be ahead once heat has
    slowed those.
    """
    done = [measurement for measurement in timed if measurement.curve]
    waiting = sorted((measurement for measurement in timed if not measurement.curve), key=cold_ms)
    delegates = {measurement.candidate.delegate for measurement in done}
    if of_new_delegates := [measurement for measurement in waiting if measurement.candidate.delegate not in delegates]:
        rivals = [measurement for measurement in of_new_delegates if _same_delegate(measurement, of_new_delegates[0])]
        return _finalist_among(rivals, done).candidate
    if not waiting or len(done) >= len(delegates) + challengers:
        return None
    challenger = _challenger(waiting, done)
    return challenger.candidate if challenger else None


def _finalist_among(rivals: list[Measurement], done: list[Measurement]) -> Measurement:
    """Of the rivals that tie for fastest, returns the one likeliest to be shipped.

    That is one on the leading variant, with the fewest threads.
    """
    leading = min(done, key=_hot_ms).candidate.variant if done else rivals[0].candidate.variant
    tied = [measurement for measurement in rivals if cold_ms(measurement) <= cold_ms(rivals[0]) * (1 + NEGLIGIBLE_GAP)]
    return min(
        tied,
        key=lambda measurement: (
            measurement.candidate.variant != leading,
            measurement.candidate.options.get("threads") or 0,
        ),
    )


def _challenger(waiting: list[Measurement], done: list[Measurement]) -> Measurement | None:
    """Returns a candidate that may beat the leader when hot, or else a fallback on the leader's variant."""
    leader = min(done, key=_hot_ms)
    # Heat only slows a device, so a candidate cannot win unless it is faster when cold than the leader is when hot.
    could_win = [
        measurement for measurement in waiting if cold_ms(measurement) * (1 + NEGLIGIBLE_GAP) < _hot_ms(leader)
    ]
    likeliest = min(could_win, key=lambda measurement: _expected_hot_ms(measurement, done), default=None)
    if likeliest and _expected_hot_ms(likeliest, done) * (1 + NEGLIGIBLE_GAP) < _hot_ms(leader):
        return likeliest
    covered = {
        measurement.candidate.delegate
        for measurement in done
        if measurement.candidate.variant == leader.candidate.variant
    }
    fallbacks = (
        measurement
        for measurement in waiting
        if measurement.candidate.variant == leader.candidate.variant and measurement.candidate.delegate not in covered
    )
    return next(fallbacks, None)


def _expected_hot_ms(measurement: Measurement, done: list[Measurement]) -> float:
    """Estimates a candidate's latency when hot, from sustained runs with the same delegate and options.

    If there is no such run, it assumes no slowdown.
    """
    alike = [
        other
        for other in done
        if _same_delegate(measurement, other) and other.candidate.options == measurement.candidate.options
    ]
    return cold_ms(measurement) * (median(_hot_ms(other) / cold_ms(other) for other in alike) if alike else 1)


def _is_undecided(first: Measurement, second: Measurement) -> bool:
    """Whether the gap could still fall on either side of what counts as negligible."""
    # A tie goes to the simpler candidate, so both need enough rounds for a latency that can be published.
    if _is_near(first, second) and min(len(first.rounds), len(second.rounds)) < MIN_RELIABLE_ROUNDS:
        return True
    if abs(cold_ms(first) - cold_ms(second)) < _NEGLIGIBLE_MS / 2:
        return False
    gap = compare(first.rounds, second.rounds)
    return not gap.decided or any(gap.low < edge < gap.high for edge in (1 + NEGLIGIBLE_GAP, 1 / (1 + NEGLIGIBLE_GAP)))


def _has_wide_interval(measurement: Measurement, leader: Measurement) -> bool:
    """Whether a candidate needs more rounds because its interval is too wide.

    One disturbed round in three is enough to make it tie with anything, and it could then win the tie.
    """
    figure = estimate(measurement.rounds)
    return (
        len(measurement.rounds) < MIN_RELIABLE_ROUNDS
        and figure.noisy
        and figure.low < cold_ms(leader) * _MAX_HEAT_SLOWDOWN
    )


def _is_near(first: Measurement, second: Measurement) -> bool:
    faster, slower = sorted((cold_ms(first), cold_ms(second)))
    return slower <= faster * _MAX_NEAR_RATIO + _NEGLIGIBLE_MS


def _best_of_each_delegate(group: Iterable[Measurement]) -> list[Measurement]:
    # For each delegate, the fastest measurement comes last and so replaces the others.
    slowest_first = sorted(group, key=cold_ms, reverse=True)
    return list({measurement.candidate.delegate: measurement for measurement in slowest_first}.values())


def _same_delegate(first: Measurement, second: Measurement) -> bool:
    return first.candidate.delegate == second.candidate.delegate


def _hot_ms(measurement: Measurement) -> float:
    return sustained(measurement.curve).sustained
