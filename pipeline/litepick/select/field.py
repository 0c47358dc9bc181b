"""Pools the timing records from users' devices into one stand-in target for each kind of device.

Anyone can send a record, so no single record is trusted. Each counts as one round in a comparison that trims a third of
the rounds from either end, a kind needs several records, and only latency is taken from them.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from litepick.config.runtime_names import is_same_release
from litepick.records.candidate import Candidate
from litepick.records.field import DeviceTimings
from litepick.records.match import Match, canonical, describe_match
from litepick.records.measurement import Device, Measurement, Round, TargetResult
from litepick.select.groups import match_for
from litepick.select.inputs import FieldKind, MeasuredTarget, PlatformInputs
from litepick.select.timing import timings_of

MIN_RECORDS = 5  # with fewer, the comparison trims nothing
_MIN_SHARE_OF_RECORDS = 2 / 3  # A candidate counts only if this share of a kind's records timed it.
_MAX_RECORDS_OF_A_KIND = 200
_MAX_KINDS = 100

_Record = dict[Candidate, float]  # the latency of each candidate on one device, in ms


def with_field_kinds(inputs: PlatformInputs, results: list[TargetResult]) -> PlatformInputs:
    """Adds to `inputs` the kinds of device that the records describe.

    Records are ignored for a kind that one of the user's own targets measured.
    """
    own = {canonical(match_for(target.device, inputs)) for target in inputs.targets}
    records: dict[str, list[_Record]] = {}
    spellings: dict[str, list[Match]] = {}
    for timings, timed in _timings_for(inputs, results):
        match = match_for(Device(**dict(timings.device)), inputs)
        if match and (key := canonical(match)) not in own and _is_current(timings, inputs):
            records.setdefault(key, []).extend(timed)
            spellings.setdefault(key, []).extend([match] * len(timed))
    commonest = sorted(records, key=lambda key: (-len(records[key]), key))[:_MAX_KINDS]
    kinds = [_pooled(inputs, _usual_spelling(spellings[key]), records[key]) for key in commonest]
    kinds = sorted((kind for kind in kinds if kind.target.timings), key=lambda kind: (-len(kind.match), kind.name))
    timed_there = {
        label: measurement.candidate for kind in kinds for label, measurement in kind.target.measurements.items()
    }
    return replace(inputs, field=kinds, candidates=dict(sorted({**timed_there, **inputs.candidates}.items())))


def field_warnings(inputs: PlatformInputs, results: list[TargetResult], classes: int) -> Iterator[str]:
    all_timings = [timings for timings, _ in _timings_for(inputs, results)]
    if stale := sum(len(timings.records) for timings in all_timings if not _is_current(timings, inputs)):
        runtime = inputs.check.app_runtimes[inputs.platform]
        yield f"{stale:,} of the {inputs.platform} records from the field do not count: the app now ships {runtime}."
    if not classes and any(_is_current(timings, inputs) for timings in all_timings):
        yield (
            f"The {inputs.platform} records from the field give no device class. That takes {MIN_RECORDS} from one "
            "kind of device that no other target covers, with timings of the files that ship."
        )


def _timings_for(inputs: PlatformInputs, results: list[TargetResult]) -> Iterator[tuple[DeviceTimings, list[_Record]]]:
    for field in (result.field for result in results if result.field):
        for timings in field.devices:
            if timings.device.platform == inputs.platform:
                yield (
                    timings,
                    [{field.candidates[index]: ms for index, ms in record.items()} for record in timings.records],
                )


def _is_current(timings: DeviceTimings, inputs: PlatformInputs) -> bool:
    """Whether the records come from the runtime release that the app ships. An unknown release counts as the same."""
    shipped = inputs.check.app_runtimes.get(inputs.platform)
    return shipped is None or timings.runtime is None or is_same_release(timings.runtime, shipped)


def _usual_spelling(matches: list[Match]) -> Match:
    counts = Counter(map(describe_match, matches))
    usual = min(counts, key=lambda spelling: (-counts[spelling], spelling))
    return next(match for match in matches if describe_match(match) == usual)


def _pooled(inputs: PlatformInputs, match: Match, records: list[_Record]) -> FieldKind:
    """Makes a stand-in target with one round per record. If there are too many records, it takes an even sample."""
    # A record that is in two folders counts once. Sorting makes the result independent of the folders' order.
    distinct = {tuple(sorted((candidate.label, ms) for candidate, ms in record.items())): record for record in records}
    ordered = [distinct[key] for key in sorted(distinct)]
    count = min(len(ordered), _MAX_RECORDS_OF_A_KIND)
    rounds: dict[Candidate, list[Round]] = {}
    for turn in range(count):
        for candidate, ms in ordered[turn * len(ordered) // count].items():
            rounds.setdefault(candidate, []).append(Round(typical_ms=ms, runs=1, turn=turn))
    measurements = [
        Measurement(candidate=candidate, outcome="ok", rounds=its_rounds)
        for candidate, its_rounds in sorted(rounds.items(), key=lambda item: item[0].label)
        if len(its_rounds) >= max(MIN_RECORDS, _MIN_SHARE_OF_RECORDS * count)
    ]
    # The stand-in device has only the properties in the match, since its devices may differ in all others.
    names = {key: value[0] for key, value in match.items() if isinstance(value, list)}
    device = Device.model_validate({"platform": inputs.platform, "api_level": match.get("min_api"), **names})
    name = describe_match(match)
    title = f"{name} ({len(ordered):,} records from the field)"
    by_label = {measurement.candidate.label: measurement for measurement in measurements}
    target = MeasuredTarget(title, device, "measured", by_label, timings_of(measurements), measurements)
    return FieldKind(name, match, target)
