"""Tensors that keep their name, shape and type, but whose values now mean something else."""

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
    mean: float
    deviation: float
    error: float

    def __str__(self) -> str:
        return f"{number(self.mean)} ± {number(self.deviation)}"


class _Limits(NamedTuple):
    """How far values may move before they count as changed."""

    scale: float  # as a factor
    shift: float  # in deviations, or for a range in widths
    standard_errors: float = 0  # allowed on top, for the luck of the draw


# Other samples move a single channel far more than they move all of them alike.
_ONE_CHANNEL = _Limits(5, 4, standard_errors=4)
_MAX_CHANNELS = _Limits(1.5, 1.2, standard_errors=2)
_RANGE = _Limits(1.5, 0.25)
_RANGE_ALONE = _Limits(8, 1)
# Training is free to scale and shift logits and embeddings.
_OUTPUT = _Limits(8, math.inf, standard_errors=4)
_LOGITS_OVER_SCORES = 2  # the least factor between their deviations; a sigmoid's slope is at most 1/4
_USUAL_RANGES = ((0, 1), (-1, 1), (-0.5, 0.5), (0, 255), (-128, 127))
_NEARLY = 0.03

_FED_WRONGLY = "an unchanged app would feed it wrongly"
_MISREAD = "an unchanged app would misread it"


def value_findings(old: Manifest, new: Manifest) -> Iterator[Finding]:
    for before, after in _unchanged_tensors(old.model.inputs, new.model.inputs):
        yield from _input(old, new, before, after)
    for before, _ in _unchanged_tensors(old.model.outputs, new.model.outputs):
        yield from _output(old, new, before)
    if bool(old.model.values) != bool(new.model.values):
        sides = ("recorded" if manifest.model.values else "not recorded" for manifest in (old, new))
        note = "only the inputs' ranges and the self-checks were compared, so a smaller change would not show"
        yield Finding("not_compared", "model", "scale and kind of values", next(sides), next(sides), note)


def _unchanged_tensors(old: list[TensorSpec], new: list[TensorSpec]) -> Iterator[tuple[TensorSpec, TensorSpec]]:
    """The others are regressions already."""
    return ((a, b) for a in old for b in new if (a.name, a.shape, a.dtype) == (b.name, b.shape, b.dtype))


def _input(old: Manifest, new: Manifest, before: TensorSpec, after: TensorSpec) -> Iterator[Finding]:
    what, ranges = f"scale of input {before.name}", (_shown(before.range), _shown(after.range))
    retrained = old.model.source_sha256 != new.model.source_sha256
    if before.range is None or after.range is None:
        if retrained:
            yield Finding("not_compared", "model", what, *ranges, "it needs real samples on both sides")
        return
    was, now = (_channels(_values(m).inputs.get(before.name)) for m in (old, new))
    pairs = {at: (a, b) for at, (a, b) in enumerate(zip(was, now, strict=False)) if a.deviation and b.deviation}
    # Preprocessing sets a range such as 0 to 1, so other samples cannot explain a move to or from it.
    usual = 0 if before.dtype in ("int32", "int64") else sum(map(_is_usual, (before.range, after.range)))
    if not _range_moved(before.range, after.range, _RANGE):
        rescaled = False
    elif usual == 2:
        rescaled = True
    elif pairs:
        limits = _MAX_CHANNELS._replace(standard_errors=0) if usual else _MAX_CHANNELS if retrained else _ONE_CHANNEL
        rescaled = sum(_moved(*pair, limits) for pair in pairs.values()) > len(pairs) / 2
    else:
        far = usual or _range_moved(before.range, after.range, _RANGE_ALONE)
        rescaled = bool(far) and not _only_extremes_moved(before.range, after.range, now)

    if rescaled:
        yield Finding("regression", "model", what, *ranges, _FED_WRONGLY)
    elif moved := [at for at, pair in pairs.items() if _moved(*pair, _ONE_CHANNEL)]:
        (a, b), others = pairs[moved[0]], f"and {len(moved) - 1} more; " if len(moved) > 1 else ""
        yield Finding("regression", "model", f"{what}, channel {moved[0]}", str(a), str(b), others + _FED_WRONGLY)
    elif was != now and sorted(was) == sorted(now):
        at = next(at for at in range(len(was)) if was[at] != now[at])
        places = f"channel {at}", f"channel {now.index(was[at])}"
        yield Finding("regression", "model", f"order of channels in input {before.name}", *places, _FED_WRONGLY)


def _only_extremes_moved(old: Range, new: Range, channels: list[_Channel]) -> bool:
    """Whether the range grew while the bulk stayed inside the old one or, with no figures, one end stayed put."""
    if not (scaled := [one for one in channels if one.deviation]):
        return any(a == b != 0 for a, b in zip(old, new, strict=True))
    inside = all(old[0] <= one.mean - one.deviation and one.mean + one.deviation <= old[1] for one in scaled)
    return inside and new[0] <= old[0] and old[1] <= new[1]


def _output(old: Manifest, new: Manifest, spec: TensorSpec) -> Iterator[Finding]:
    was, now = (_channels(_values(m).outputs.get(spec.name)) for m in (old, new))
    pair = (was[0], now[0]) if was and now and was[0].deviation and now[0].deviation else None
    before, after = (_values(m).output_kinds.get(spec.name) for m in (old, new))
    if before and after:
        changed = before != after
        if pair and {before, after} == {"scores", "unbounded"}:
            # A regressor may stray just outside 0 to 1 after training, with nothing else changed.
            changed = _moved(*pair, _Limits(_LOGITS_OVER_SCORES, math.inf))
    else:
        before, after = before or _kind_in_self_check(old, spec), after or _kind_in_self_check(new, spec)
        changed = None not in (before, after) and (before == "probabilities") != (after == "probabilities")
    if changed:
        kinds = (str(kind).replace("_", " ") for kind in (before, after))
        yield Finding("regression", "model", f"kind of output {spec.name}", next(kinds), next(kinds), _MISREAD)
    elif pair and before == after == "unbounded" and all(map(_on_real_samples, (old, new))):
        # A lone value is a measurement, whose offset is as much a part of its unit as its scale.
        limits = _ONE_CHANNEL if math.prod(spec.shape) == 1 else _OUTPUT
        if _moved(*pair, limits):
            yield Finding("regression", "model", f"scale of output {spec.name}", str(pair[0]), str(pair[1]), _MISREAD)


def _kind_in_self_check(manifest: Manifest, spec: TensorSpec) -> OutputKind | None:
    """For a manifest that records no kinds. The self-checks hold a few values of each output."""
    cases = (case for file in manifest.artifacts.values() for case in file.self_check)
    found = [case.outputs[spec.name].values for case in cases if spec.name in case.outputs]
    if any(not -_NEARLY <= value <= 1 + _NEARLY for values in found for value in values):
        return "unbounded"
    whole = (len(values) == math.prod(spec.shape) > 1 and abs(sum(values) - 1) <= _NEARLY for values in found)
    return "probabilities" if found and all(whole) else None


def _values(manifest: Manifest) -> Values:
    return manifest.model.values or Values()


def _channels(statistics: Statistics | None) -> list[_Channel]:
    return list(map(_Channel, statistics.mean, statistics.deviation, statistics.error)) if statistics else []


def _moved(old: _Channel, new: _Channel, limits: _Limits) -> bool:
    small, large = sorted((old, new), key=lambda channel: channel.deviation)
    small_error, large_error = (limits.standard_errors * one.error * one.deviation for one in (small, large))
    scaled = large.deviation - limits.scale * small.deviation > math.hypot(large_error, limits.scale * small_error)
    return scaled or abs(new.mean - old.mean) - limits.shift * large.deviation > math.hypot(large_error, small_error)


def _range_moved(old: Range, new: Range, limits: _Limits) -> bool:
    was, now = (_Channel(mean=(low + high) / 2, deviation=high - low, error=0) for low, high in (old, new))
    return bool(was.deviation and now.deviation) and _moved(was, now, limits)


def _is_usual(found: Range) -> bool:
    return any(max(abs(found[0] - low), abs(found[1] - high)) <= _NEARLY * (high - low) for low, high in _USUAL_RANGES)


def _on_real_samples(manifest: Manifest) -> bool:
    return manifest.model.samples is not None and manifest.model.samples.kind == "real"


def _shown(found: Range | None) -> str:
    return f"{number(found[0])} to {number(found[1])}" if found else "unknown"
