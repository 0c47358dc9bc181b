"""Chooses one option for each item, so that the total error is least and the total sizes keep their limits.

With one limit this is the multiple-choice knapsack problem, which dynamic programming solves. A greedy choice would
waste much of the budget, since one step of a large table can be a tenth of the file.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litepick.records.rows import Array

_UNITS_OF_ROOM = 2**14
_PRICE_STEPS = 16
_LOG_PRICE_RANGE = (-20.0, 20.0)


class Options(NamedTuple):
    """One item's options, with one entry for each in every array."""

    disk: Array
    download: Array
    error: Array


def allocate(items: Sequence[Options], disk: float | None, download: float | None) -> list[int]:
    """Returns the number of each item's option. If no choice keeps the limits, it returns the smallest one."""
    errors, downloads = [item.error for item in items], [item.download for item in items]
    if disk is None:
        assert download is not None
        return _knapsack(downloads, errors, download)
    disks = [item.disk for item in items]

    def at_price(log_price: float) -> list[int]:
        price = np.exp(log_price) / max(sum(sizes.max() for sizes in downloads), 1)
        return _knapsack(disks, [item.error + price * item.download for item in items], disk)

    best = _knapsack(disks, errors, disk)
    if download is None or total(downloads, best) <= download:
        return best
    # A second limit is kept by charging for each of its bytes, at the lowest price that is enough.
    low, high = _LOG_PRICE_RANGE
    best = at_price(high)
    for _ in range(_PRICE_STEPS):
        middle = (low + high) / 2
        if total(downloads, choice := at_price(middle)) <= download:
            best, high = choice, middle
        else:
            low = middle
    return best


def total(figures: Sequence[Array], choice: Sequence[int]) -> float:
    return float(sum(by_option[number] for by_option, number in zip(figures, choice, strict=True)))


def _knapsack(sizes: Sequence[Array], errors: Sequence[Array], limit: float) -> list[int]:
    room = max(limit - sum(by_option.min() for by_option in sizes), 1e-3)
    costs = [np.ceil((by_option - by_option.min()) / room * _UNITS_OF_ROOM) for by_option in sizes]
    least = np.zeros(_UNITS_OF_ROOM + 1)  # the least error of the items so far, within each amount of room
    picks = []
    for item_costs, item_errors in zip(costs, errors, strict=True):
        totals = np.full((len(item_costs), len(least)), np.inf)
        for number in np.flatnonzero(item_costs <= _UNITS_OF_ROOM):
            cost = int(item_costs[number])
            totals[number, cost:] = least[: len(least) - cost] + item_errors[number]
        picks.append(totals.argmin(axis=0).astype(np.uint8))
        least = totals.min(axis=0)
    choice, left = [], _UNITS_OF_ROOM
    for item_costs, pick in zip(reversed(costs), reversed(picks), strict=True):
        choice.append(int(pick[left]))
        left -= int(item_costs[choice[-1]])
    return choice[::-1]
