"""Finds tensors that keep their name, shape and type, but whose values have changed their meaning."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from litepick.core.wording import number
from litepick.diff.report import Finding
from litepick.records.manifest import Manifest
from litepick.records.source import TensorSpec
from litepick.records.values import OutputKind, Statistics, Values

Range = tuple[float, float]


class _Channel(NamedTuple):
    """One channel's mean and mean absolute deviation, and their standard error as a share of the deviation."""

    mean: float
    deviation: float
    error: float

    def __str__(self) -> str:
        return f"{number(self.mean)} ± {number(self.deviation)}"


class _Limits(NamedTuple):
    """How far values may move before they count as changed."""

    scale: float  # the factor by which the deviation may grow or shrink
    shift: float  # how far the mean may move, in deviations; for a range, in widths of the range
    standard_errors: float = 0  # a further allowance for the chance differences between two sets of samples


# Different samples can move one channel much further than they move most channels at once.
_ONE_CHANNEL = _Limits(5, 4, standard_errors=4)
_MAJORITY_OF_CHANNELS = _Limits(1.5, 1.2, standard_errors=2)
_RANGE = _Limits(1.5, 0.25)
_RANGE_ALONE = _Limits(8, 1)  # applies when there are no per-channel statistics to confirm a change of range
# Training is free to scale and shift logits and embeddings.
_OUTPUT = _Limits(8, math.inf, standard_errors=4)
# Logits deviate at least this many times more than their scores, since a sigmoid's slope is at most 1/4.
_MIN_LOGIT_TO_SCORE_RATIO = 2
_USUAL_RANGES = ((0, 1), (-1, 1), (-0.5, 0.5), (0, 255), (-128, 127))
_TOLERANCE = 0.03  # the tolerance when matching a usual range or a sum of 1, as a share

_FED_WRONGLY = "an unchanged app would feed it wrongly"
_MISREAD = "an unchanged app would misread it"


def value_findings(old: Manifest, new: Manifest) -> Iterator[Finding]:
    # The range of token ids says only which words the samples have. `text.py` compares how the ids are made.
    token_inputs = new.model.text.input_names if new.model.text else []
    for before, after in _unchanged_tensors(old.model.inputs, new.model.inputs):
        if before.name not in token_inputs:
            yield from _input(old, new, before, after)
    for before, _ in _unchanged_tensors(old.model.outputs, new.model.outputs):
        yield from _output(old, new, before)
    if bool(old.model.values) != bool(new.model.values):
        sides = ("recorded" if manifest.model.values else "not recorded" for manifest in (old, new))
        note = "only the inputs' ranges and the self-checks were compared, so a smaller change would not show"
        yield Finding("not_compared", "model", "scale and kind of values", next(sides), next(sides), note)


def _unchanged_tensors(old: list[TensorSpec], new: list[TensorSpec]) -> Iterator[tuple[TensorSpec, TensorSpec]]:
    """Pairs the tensors whose name, shape and type are unchanged. `interface.py` reports all the others."""
    return (
        (earlier, later)
        for earlier in old
        for later in new
        if (earlier.name, earlier.shape, earlier.dtype) == (later.name, later.shape, later.dtype)
    )


def _input(old: Manifest, new: Manifest, before: TensorSpec, after: TensorSpec) -> Iterator[Finding]:
    what, ranges = f"scale of input {before.name}", (_shown(before.range), _shown(after.range))
    retrained = old.model.source_sha256 != new.model.source_sha256
    if before.range is None or after.range is None:
        if retrained:
            yield Finding("not_compared", "model", what, *ranges, "it needs real samples on both sides")
        return
    was, now = (_channels(_values(manifest).inputs.get(before.name)) for manifest in (old, new))
    pairs = {
        index: (earlier, later)
        for index, (earlier, later) in enumerate(zip(was, now, strict=False))
        if earlier.deviation and later.deviation
    }
    # A range such as 0 to 1 comes from preprocessing, so different samples cannot explain a move to or from it.
    usual_count = 0 if before.dtype in ("int32", "int64") else sum(map(_is_usual, (before.range, after.range)))
    if not _range_moved(before.range, after.range, _RANGE):
        rescaled = False
    elif usual_count == 2:
        rescaled = True
    elif pairs:
        if usual_count:
            limits = _MAJORITY_OF_CHANNELS._replace(standard_errors=0)
        else:
            limits = _MAJORITY_OF_CHANNELS if retrained else _ONE_CHANNEL
        rescaled = sum(_moved(*pair, limits) for pair in pairs.values()) > len(pairs) / 2
    else:
        far = usual_count or _range_moved(before.range, after.range, _RANGE_ALONE)
        rescaled = bool(far) and not _only_extremes_moved(before.range, after.range, now)

    if rescaled:
        yield Finding("regression", "model", what, *ranges, _FED_WRONGLY)
    elif moved := [index for index, pair in pairs.items() if _moved(*pair, _ONE_CHANNEL)]:
        (earlier, later), others = pairs[moved[0]], f"and {len(moved) - 1} more; " if len(moved) > 1 else ""
        yield Finding(
            "regression", "model", f"{what}, channel {moved[0]}", str(earlier), str(later), others + _FED_WRONGLY
        )
    elif was != now and sorted(was) == sorted(now):
        index = next(index for index in range(len(was)) if was[index] != now[index])
        places = f"channel {index}", f"channel {now.index(was[index])}"
        yield Finding("regression", "model", f"order of channels in input {before.name}", *places, _FED_WRONGLY)


def _only_extremes_moved(old: Range, new: Range, channels: list[_Channel]) -> bool:
    """Whether outliers can explain the change of range.

    They can if the range grew while most values stayed inside the old one. Without per-channel statistics, they can if
    one end of the range is unchanged and is not zero.
    """
    if not (scaled := [channel for channel in channels if channel.deviation]):
        return any(earlier == later != 0 for earlier, later in zip(old, new, strict=True))
    inside = all(
        old[0] <= channel.mean - channel.deviation and channel.mean + channel.deviation <= old[1] for channel in scaled
    )
    return inside and new[0] <= old[0] and old[1] <= new[1]


def _output(old: Manifest, new: Manifest, spec: TensorSpec) -> Iterator[Finding]:
    was, now = (_channels(_values(manifest).outputs.get(spec.name)) for manifest in (old, new))
    pair = (was[0], now[0]) if was and now and was[0].deviation and now[0].deviation else None
    before, after = (_values(manifest).output_kinds.get(spec.name) for manifest in (old, new))
    if before and after:
        changed = before != after
        if pair and {before, after} == {"scores", "unbounded"}:
            # A regressor may stray just outside 0 to 1 after training, with nothing else changed.
            changed = _moved(*pair, _Limits(_MIN_LOGIT_TO_SCORE_RATIO, math.inf))
    else:
        before, after = before or _kind_in_self_check(old, spec), after or _kind_in_self_check(new, spec)
        changed = None not in (before, after) and (before == "probabilities") != (after == "probabilities")
    if changed:
        kinds = (str(kind).replace("_", " ") for kind in (before, after))
        yield Finding("regression", "model", f"kind of output {spec.name}", next(kinds), next(kinds), _MISREAD)
    elif pair and before == after == "unbounded" and all(map(_on_real_samples, (old, new))):
        # An output with one value is a measurement, so a shift changes its meaning as much as a new scale does.
        limits = _ONE_CHANNEL if math.prod(spec.shape) == 1 else _OUTPUT
        if _moved(*pair, limits):
            yield Finding("regression", "model", f"scale of output {spec.name}", str(pair[0]), str(pair[1]), _MISREAD)


def _kind_in_self_check(manifest: Manifest, spec: TensorSpec) -> OutputKind | None:
    """Infers an output's kind from the few values in the self-checks, for a manifest that does not record kinds."""
    cases = (case for file in manifest.artifacts.values() for case in file.self_check)
    recorded = [case.outputs[spec.name].values for case in cases if spec.name in case.outputs]
    if any(not -_TOLERANCE <= value <= 1 + _TOLERANCE for values in recorded for value in values):
        return "unbounded"
    sums_to_one = (
        len(values) == math.prod(spec.shape) > 1 and abs(sum(values) - 1) <= _TOLERANCE for values in recorded
    )
    return "probabilities" if recorded and all(sums_to_one) else None


def _values(manifest: Manifest) -> Values:
    return manifest.model.values or Values()


def _channels(statistics: Statistics | None) -> list[_Channel]:
    return list(map(_Channel, statistics.mean, statistics.deviation, statistics.error)) if statistics else []


def _moved(old: _Channel, new: _Channel, limits: _Limits) -> bool:
    """Whether a channel's deviation or mean changed by more than `limits` allow."""
    small, large = sorted((old, new), key=lambda channel: channel.deviation)
    small_error, large_error = (limits.standard_errors * side.error * side.deviation for side in (small, large))
    scaled = large.deviation - limits.scale * small.deviation > math.hypot(large_error, limits.scale * small_error)
    return scaled or abs(new.mean - old.mean) - limits.shift * large.deviation > math.hypot(large_error, small_error)


def _range_moved(old: Range, new: Range, limits: _Limits) -> bool:
    was, now = (_Channel(mean=(low + high) / 2, deviation=high - low, error=0) for low, high in (old, new))
    return bool(was.deviation and now.deviation) and _moved(was, now, limits)


def _is_usual(value_range: Range) -> bool:
    return any(
        max(abs(value_range[0] - low), abs(value_range[1] - high)) <= _TOLERANCE * (high - low)
        for low, high in _USUAL_RANGES
    )


def _on_real_samples(manifest: Manifest) -> bool:
    return manifest.model.samples is not None and manifest.model.samples.kind == "real"


def _shown(value_range: Range | None) -> str:
    return f"{number(value_range[0])} to {number(value_range[1])}" if value_range else "unknown"
