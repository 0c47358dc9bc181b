"""Draws the evaluation and calibration samples from the pool, so that each covers the classes and extremes."""

from collections import defaultdict
from collections.abc import Hashable

from litepick.samples.feed import Feed
from litepick.samples.labels import classes_in
from litepick.samples.pool import Pool
from litepick.samples.probe import Probe
from litepick.samples.split import split, split_stream

# A stream is drawn in runs of consecutive steps. They are shortened if calibration would get too few of them.
_MAX_STEPS_PER_RUN = 25
_MIN_RUNS = 4


def draw(feed: Feed, pool: Pool, probe: Probe | None, state: dict[str, str] | None) -> tuple[list[int], list[int]]:
    """Returns the numbers in the pool of the evaluation samples, and of the calibration samples.

    `state` is None unless the samples are a stream.
    """
    by_label: defaultdict[Hashable, list[int]] = defaultdict(list)
    for number, label in enumerate(pool.labels):
        for labelled_class in classes_in(label):
            by_label[labelled_class].append(number)
    classes, extremes, counts = list(by_label.values()), pool.extremes.found(), feed.counts(len(pool.rows))
    if probe and counts.evaluation < len(pool.rows):
        answered, extreme_outputs = probe.survey(pool.rows, pool.keys, feed.inputs, state)
        classes += answered
        extremes = sorted([*extreme_outputs, *extremes], key=lambda extreme: -extreme.deviations)
    if state is None:
        return split(pool.keys, classes, extremes, counts)
    steps = (counts.calibration or counts.evaluation) // feed.batch
    steps_per_run = min(max(steps // _MIN_RUNS, 1), _MAX_STEPS_PER_RUN)
    return split_stream(pool.keys, classes, extremes, counts, steps_per_run * feed.batch)
