"""Splits the samples into those for evaluation and those for calibration.

Samples are ranked by a hash of their contents, so neither their order nor a new one changes the draw of the others.
"""

import hashlib
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from litepick.config.samples import SampleSettings
from litepick.samples.extremes import Extreme

ENOUGH_PER_CLASS = 100
_SAMPLES_PER_EXTREME = 5  # at most one drawn sample in this many is taken for being extreme
_MIN_EXTREMES = 4


class Counts(NamedTuple):
    evaluation: int
    calibration: int


def row_counts(available: int, input_bytes: int, result_bytes: int, settings: SampleSettings) -> Counts:
    """Divides the rows and the disk budget, of which calibration gets at most a third.

    An evaluation row takes more space, since its results are stored too.
    """
    budget = int(settings.max_megabytes * 2**20)
    a_third = max(min(available, budget // input_bytes) // 3, 1)
    calibration = min(settings.calibration_rows, a_third, available - 1)
    affordable = max((budget - calibration * input_bytes) // (input_bytes + result_bytes), 1)
    return Counts(min(settings.evaluation_rows, available - calibration, affordable), calibration)


def key_of(parts: Iterable[bytes], seed: int) -> int:
    """Returns a hash of 128 bits.

    The pool is ranked by its upper half and the split by its lower half, so that the two are independent.
    """
    digest = hashlib.sha256(f"{seed}:".encode())
    for part in parts:
        digest.update(part)
    return int.from_bytes(digest.digest()[:16])


def split(
    keys: list[int], classes: list[list[int]], extremes: list[Extreme], counts: Counts
) -> tuple[list[int], list[int]]:
    """Returns the evaluation samples and the calibration samples.

    Each list begins with samples of the classes and the extremes, in turn. Calibration then draws from one end of the
    ranking and evaluation from the other, so in a large set a new sample moves no other from one side to the other.
    """

    def rank(number: int) -> int:
        return keys[number] % 2**64

    ranking = sorted(range(len(keys)), key=rank)
    classes = sorted((sorted(members, key=rank) for members in classes), key=lambda group: (len(group), rank(group[0])))
    most_extreme = list(dict.fromkeys(extreme.sample for extreme in extremes))
    splittable_classes = [members for members in classes if len(members) > 1]
    wanted = _covering(splittable_classes, most_extreme, counts.calibration)
    calibration = _at_most_a_third_of_each(classes, list(dict.fromkeys([*wanted, *ranking])), counts.calibration)

    taken = set(calibration)

    def not_calibrating(numbers: Iterable[int]) -> list[int]:
        return [number for number in dict.fromkeys(numbers) if number not in taken]

    runners_up = not_calibrating(number for extreme in extremes for number in extreme[1:])
    wanted = _covering([not_calibrating(reversed(members)) for members in classes], runners_up, counts.evaluation)
    return not_calibrating([*wanted, *reversed(ranking)])[: counts.evaluation], calibration


def split_stream(
    keys: list[int], classes: list[list[int]], extremes: list[Extreme], counts: Counts, length: int
) -> tuple[list[int], list[int]]:
    """Splits as `split` does, but in runs of `length` consecutive samples, which stay in the order of the set."""
    run_keys = [
        key_of((key.to_bytes(16) for key in keys[start : start + length]), 0) for start in range(0, len(keys), length)
    ]
    # Equal runs count as one, which starts where the first of them does.
    index_of = {key: index for index, key in enumerate(dict.fromkeys(run_keys))}
    starts = {index_of[key]: run * length for run, key in reversed(list(enumerate(run_keys)))}

    def run_of(number: int) -> int:
        return index_of[run_keys[number // length]]

    calibration_runs = min(counts.calibration // length, len(index_of) - 1)
    sides = split(
        list(index_of),
        [list(set(map(run_of, members))) for members in classes],
        [Extreme(extreme.deviations, run_of(extreme.sample), run_of(extreme.runner_up)) for extreme in extremes],
        Counts(math.ceil(counts.evaluation / length), calibration_runs),
    )
    evaluation, calibration = (
        [number for run in sorted(side) for number in range(len(keys))[starts[run] : starts[run] + length]]
        for side in sides
    )
    return evaluation[: counts.evaluation], calibration


def in_turn(groups: Iterable[list[int]]) -> list[int]:
    """Returns the first sample of each group, then the second of each, and so on, without repeats."""
    turns = itertools.chain.from_iterable(itertools.zip_longest(*groups))
    return [number for number in dict.fromkeys(turns) if number is not None]


def _covering(classes: list[list[int]], extremes: list[int], count: int) -> list[int]:
    """Returns samples that cover the classes and the extremes.

    They make up at most half of `count`, so that the draw still resembles the whole set.
    """
    per_class = min(max(count // (2 * max(len(classes), 1)), 1), ENOUGH_PER_CLASS)
    groups = [
        extremes[: max(count // _SAMPLES_PER_EXTREME, _MIN_EXTREMES)],
        *(members[:per_class] for members in classes),
    ]
    return in_turn(groups)[: (count + 1) // 2]


def _at_most_a_third_of_each(classes: list[list[int]], candidates: list[int], count: int) -> list[int]:
    """Returns the first `count` candidates, but passes over any that would take more than a third of a class.

    That leaves enough of every class for evaluation. They are taken after all if there are too few others.
    """
    room = [math.ceil(len(members) / 3) for members in classes]
    classes_of: defaultdict[int, tuple[int, ...]] = defaultdict(tuple)
    for index, members in enumerate(classes):
        for number in members:
            classes_of[number] += (index,)
    taken: list[int] = []
    passed_over = []
    for number in candidates:
        if len(taken) == count:
            break
        if all(room[index] for index in classes_of[number]):
            taken.append(number)
            for index in classes_of[number]:
                room[index] -= 1
        else:
            passed_over.append(number)
    # Evaluation can best spare the samples whose rarest class is the largest.
    passed_over.sort(key=lambda number: -min(len(classes[index]) for index in classes_of[number]))
    return [*taken, *passed_over][:count]
