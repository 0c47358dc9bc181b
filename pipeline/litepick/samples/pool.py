"""The pool: the samples that are read and stored, from which the evaluation and calibration rows are drawn."""

import bisect
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path

from litepick.core.terminal import progress
from litepick.records.rows import Array, Row, Rows
from litepick.samples import values
from litepick.samples.extremes import Extremes
from litepick.samples.feed import Feed
from litepick.samples.labels import classes_in
from litepick.samples.sample_set import Sample
from litepick.samples.split import ENOUGH_PER_CLASS, in_turn

_MAX_POOL_SAMPLES = 50_000
_MAX_DISK_FACTOR = 4  # the pool may take this many times `samples.max_megabytes`
# The time to run the pool is limited in multiply-adds and not in seconds, so that every machine draws the same rows.
_MAX_MULTIPLY_ADDS = 2 * 10**11
_MAX_LABEL_BYTES = 16 * 2**20
_MAX_CLASSES = 10_000


class Pool:
    def __init__(self, feed: Feed, folder: Path, *, is_stream: bool) -> None:
        """Writes the pool to `folder`, since readers only go forwards and the draw needs any sample at any time."""
        self._feed, self._is_stream = feed, is_stream
        # The keys and the labels are in the order of the rows.
        self.keys: list[int] = []
        self.labels: list[Array] = []
        self.ranges: dict[str, values.Bounds] = {}
        self.extremes = self._new_extremes()
        self.repeats = 0  # how many samples were left out for being equal to another
        self.rows = Rows.write(folder, self._read(self._sample_numbers()))

    def _sample_numbers(self) -> Sequence[int]:
        """Returns all the samples, or as many as can be stored and run. A large pool helps to find rare classes."""
        feed = self._feed
        disk_bytes = int(_MAX_DISK_FACTOR * feed.settings.max_megabytes * 2**20)
        affordable = min(
            _MAX_POOL_SAMPLES,
            disk_bytes // values.input_bytes(feed.inputs) * feed.batch,
            _MAX_MULTIPLY_ADDS // max(feed.hints.work, 1) * feed.batch,
            _MAX_LABEL_BYTES // max(feed.label_bytes, 1),
        )
        size = max(affordable, sum(feed.counts(feed.available)))
        if self._is_stream or feed.available <= size:
            return range(min(feed.available, size))
        scanned = progress(feed.samples.scan(), feed.available, "Looking through the samples")
        numbers = _choose_numbers(((feed.key(sample), sample) for sample in scanned), size, self._new_extremes())
        if len(numbers) < size:
            self.repeats = feed.available - len(numbers)
        return numbers

    def _read(self, numbers: Sequence[int]) -> Iterator[Row]:
        """Yields the fitted samples, and records their keys, labels, extremes and ranges. A stream keeps repeats."""
        seen = set()
        for sample in progress(self._feed.samples.read(numbers), len(numbers), "Reading samples"):
            key = self._feed.key(sample)
            if key in seen and not self._is_stream:
                self.repeats += 1
                continue
            seen.add(key)
            row = self._feed.fitted(sample)
            for name, fitted in row.items():
                low, high = self.ranges.get(name, (math.inf, -math.inf))
                self.ranges[name] = (min(low, float(fitted.min())), max(high, float(fitted.max())))
            self.extremes.add(len(self.keys), key, row)
            self.keys.append(key)
            if sample.label is not None:
                self.labels.append(sample.label.copy())
            yield row

    def _new_extremes(self) -> Extremes:
        return Extremes({spec.name: spec.shape for spec in self._feed.inputs})


def _choose_numbers(samples: Iterable[tuple[int, Sample]], size: int, extremes: Extremes) -> list[int]:
    """Returns the sorted numbers of at most `size` distinct samples. Each sample comes with its key.

    The extremes and some samples of each label are taken first, and then the samples with the lowest keys. So neither
    the order of the set nor a new sample changes which of the others are taken.
    """
    lowest: list[tuple[int, int]] = []
    by_class: dict[Hashable, list[tuple[int, int]]] = {}
    per_class = 0
    for number, (key, sample) in enumerate(samples):
        _keep_lowest(lowest, key, number, size)
        for label in classes_in(sample.label):
            if label in by_class or len(by_class) < _MAX_CLASSES:
                members = by_class.setdefault(label, [])
                per_class = min(max(size // (2 * len(by_class)), 2), 2 * ENOUGH_PER_CLASS)
                _keep_lowest(members, key, number, per_class)
        if sample.inputs:
            extremes.add(number, key, sample.inputs)
    classes = sorted((members[:per_class] for members in by_class.values()), key=lambda kept: (len(kept), kept))
    extreme_samples = [number for extreme in extremes.found() for number in extreme[1:]]
    first = in_turn([extreme_samples, *([number for _, number in members] for members in classes)])[: size // 2]
    return sorted(list(dict.fromkeys([*first, *(number for _, number in lowest)]))[:size])


def _keep_lowest(kept: list[tuple[int, int]], key: int, number: int, limit: int) -> None:
    """Inserts the sample into a sorted list that keeps only the `limit` lowest distinct keys."""
    index = bisect.bisect_left(kept, (key, -1))
    if index < limit and (index == len(kept) or kept[index][0] != key):
        kept.insert(index, (key, number))
        del kept[limit:]
