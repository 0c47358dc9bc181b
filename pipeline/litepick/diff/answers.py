"""Finds outputs that give different answers for the same inputs, which an unchanged app would misread."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from litepick.core.wording import listed, percent
from litepick.diff.report import Finding
from litepick.records.accuracy import class_title
from litepick.records.manifest import Model

_MIN_SAMPLES_PER_CLASS = 3  # fewer samples cannot show that one class has become another
_MIN_SAMPLES = 16  # the fewest samples that the two manifests must have in common
# Retraining changes some answers. It does not move most of a class to one other class, or this share of all answers.
_MAX_CHANGED_SHARE = 0.25
# A channel that is unrelated to its earlier self stays on the same side of its median for half of the samples.
_MIN_SHARE_ON_SAME_SIDE = 0.65

_MISREAD = "an unchanged app would misread them"


def answer_findings(old: Model, new: Model) -> Iterator[Finding]:
    """Compares the recorded answers of each output. Yields nothing if the source model is unchanged."""
    if old.source_sha256 == new.source_sha256:
        return
    for name in (spec.name for spec in new.outputs if spec.name in old.answers or spec.name in new.answers):
        what, before, after = f"answers of output {name}", old.answers.get(name), new.answers.get(name)
        if not (before and after and (before.kind, before.channels) == (after.kind, after.channels)):
            sides = ("recorded" if digest else "not recorded" for digest in (before, after))
            yield Finding("not_compared", "model", what, next(sides), next(sides), "both sides need the same kind")
            continue
        was, now = before.by_hash(), after.by_hash()
        pairs = [(was[key], now[key]) for key in sorted(was.keys() & now.keys())]
        if len(pairs) < _MIN_SAMPLES:
            counts = f"{len(was):,} samples", f"{len(now):,} samples"
            yield Finding("not_compared", "model", what, *counts, "too few samples are the same on both sides")
        elif before.kind == "classes":
            yield _classes(what, pairs, old.labels)
        else:
            yield _channels(what, pairs, before.channels)


def _classes(what: str, pairs: list[tuple[int, int]], names: list[str] | None) -> Finding:
    """Reports a regression if most of a class moved to one other class, or if too many answers changed."""

    def title(index: int) -> str:
        return class_title(index, names[index] if names and index < len(names) else None)

    became: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for before, after in pairs:
        became[before][after] += 1
    moves = [
        f"{title(before)} became {title(after)} on {count} of {counts.total()} samples"
        for before, counts in sorted(became.items())
        for after, count in counts.most_common(1)
        if after != before and count >= _MIN_SAMPLES_PER_CLASS and count > counts.total() / 2
    ]
    changed = sum(before != after for before, after in pairs)
    sides = f"{len(pairs):,} samples", f"{changed:,} get another class"
    if moves or changed > _MAX_CHANGED_SHARE * len(pairs):
        return Finding("regression", "model", what, *sides, f"{listed(moves)}; {_MISREAD}" if moves else _MISREAD)
    return Finding("change" if changed else "same", "model", what, *sides)


def _channels(what: str, pairs: list[tuple[int, int]], channels: int) -> Finding:
    """Reports a regression if a channel's values are unrelated to its earlier ones.

    Each answer has one bit per channel, which says whether the value was above the channel's median. A channel that is
    rarely above its median, such as the score of a rare class, carries too little information and is skipped.
    """
    shares = {}
    for channel in range(channels):
        above = [(before >> channel & 1, after >> channel & 1) for before, after in pairs]
        if sum(before for before, _ in above) >= len(above) / 4:
            shares[channel] = sum(before == after for before, after in above) / len(above)
    # On few samples, a channel must fall short by more than chance explains.
    limit = _MIN_SHARE_ON_SAME_SIDE - max(1 / math.sqrt(len(pairs)) - 0.1, 0)
    unrelated = [share for share in shares.values() if share < limit]
    if not unrelated:
        return Finding("same", "model", what, f"{len(pairs):,} samples", "values that follow the earlier ones")
    description = f"{len(unrelated)} of {len(shares)} channels no longer follow their earlier values"
    note = f"{percent(min(unrelated), 0)} of the samples stay on their side of the median; {_MISREAD}"
    return Finding("regression", "model", what, f"{len(pairs):,} samples", description, note)
