"""Finds how far the accuracy limits would have to be loosened for a file that fails them to pass."""

import re
from bisect import bisect_left
from collections.abc import Callable

from litepick.config.accuracy import AccuracySettings

Problems = Callable[[AccuracySettings], list[str]]

# Each problem that a limit decides names it like this.
_NAMED_LIMIT = re.compile(r"\(accuracy\.((?:min|max)_\w+) is ")
# The numbers of two significant digits, from 0.0001 to 99.
_ROUND_NUMBERS = [float(f"{digits}e{power}") for power in range(-5, 1) for digits in range(10, 100)]
_MAX_CHANGES = 20


def loosened_limits(problems_under: Problems, limits: AccuracySettings) -> dict[str, float]:
    """Returns the strictest round values of the broken limits under which no problem is left.

    It is empty if no values would do, as for a file whose outputs are not finite.
    """
    changes: dict[str, float] = {}
    for _ in range(_MAX_CHANGES):
        # A problem can hide a later one, so the limits are loosened one at a time.
        current = limits.model_copy(update=changes)
        if not (problems := problems_under(current)):
            return changes
        named = [_NAMED_LIMIT.search(problem) for problem in problems]
        if not (first := next(filter(None, named), None)):
            break
        if (value := _strictest_value_kept(first[1], problems_under, current)) is None:
            break
        changes[first[1]] = value
    return {}


def _strictest_value_kept(setting: str, problems_under: Problems, limits: AccuracySettings) -> float | None:
    def is_kept(value: float) -> bool:
        problems = problems_under(limits.model_copy(update={setting: value}))
        return not any(f"(accuracy.{setting} is " in problem for problem in problems)

    limit = getattr(limits, setting)
    if setting.startswith("max_"):
        looser = [value for value in _ROUND_NUMBERS if value > limit]
    else:
        looser = [value for value in (round(1 - gap, 6) for gap in _ROUND_NUMBERS) if 0 <= value < limit]
    position = bisect_left(looser, True, key=is_kept)
    return looser[position] if position < len(looser) else None
