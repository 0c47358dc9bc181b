"""Pools the records from users' devices into one stand-in target for each kind of device.

Anyone can send a record. So each is one round of a comparison that trims a third from either end, a kind needs
several, and nothing but latency is taken from them.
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
_MIN_SHARE = 2 / 3  # of a kind's records that must have timed a candidate
_MAX_RECORDS_OF_A_KIND = 200
_MAX_KINDS = 100

_Record = dict[Candidate, float]


def with_field_kinds(inputs: PlatformInputs, results: list[TargetResult]) -> PlatformInputs:
    """A kind that the team measured itself takes nothing from the field."""
    own = {canonical(match_for(target.device, inputs)) for target in inputs.targets}
    records: dict[str, list[_Record]] = {}
    spellings: dict[str, list[Match]] = {}
    for found, timed in _timings_for(inputs, results):
        match = match_for(Device(**dict(found.device)), inputs)
        if match and (key := canonical(match)) not in own and _is_current(found, inputs):
            records.setdefault(key, []).extend(timed)
            spellings.setdefault(key, []).extend([match] * len(timed))
    commonest = sorted(records, key=lambda key: (-len(records[key]), key))[:_MAX_KINDS]
    kinds = [_pooled(inputs, _usual_spelling(spellings[key]), records[key]) for key in commonest]
    kinds = sorted((kind for kind in kinds if kind.target.timings), key=lambda kind: (-len(kind.match), kind.name))
    timed_there = {label: one.candidate for kind in kinds for label, one in kind.target.measurements.items()}
    return replace(inputs, field=kinds, candidates=dict(sorted({**timed_there, **inputs.candidates}.items())))


def field_warnings(inputs: PlatformInputs, results: list[TargetResult], classes: int) -> Iterator[str]:
    found = [one for one, _ in _timings_for(inputs, results)]
    if stale := sum(len(one.records) for one in found if not _is_current(one, inputs)):
        runtime = inputs.check.app_runtimes[inputs.platform]
        yield f"{stale:,} of the {inputs.platform} records from the field do not count: the app now ships {runtime}."
    if not classes and any(_is_current(one, inputs) for one in found):
        yield (
            f"The {inputs.platform} records from the field give no device class. That takes {MIN_RECORDS} from one "
            "kind of device that no other target covers, with timings of the files that ship."
        )


def _timings_for(inputs: PlatformInputs, results: list[TargetResult]) -> Iterator[tuple[DeviceTimings, list[_Record]]]:
    for field in (result.field for result in results if result.field):
        for found in field.devices:
            if found.device.platform == inputs.platform:
                yield found, [{field.candidates[at]: ms for at, ms in record.items()} for record in found.records]


def _is_current(found: DeviceTimings, inputs: PlatformInputs) -> bool:
    shipped = inputs.check.app_runtimes.get(inputs.platform)
    return shipped is None or found.runtime is None or is_same_release(found.runtime, shipped)


def _usual_spelling(matches: list[Match]) -> Match:
    counts = Counter(map(describe_match, matches))
    usual = min(counts, key=lambda spelling: (-counts[spelling], spelling))
    return next(match for match in matches if describe_match(match) == usual)


def _pooled(inputs: PlatformInputs, match: Match, records: list[_Record]) -> FieldKind:
    # A record that two folders hold counts once. Sorted, so that the order of the folders does not matter.
    distinct = {tuple(sorted((one.label, ms) for one, ms in record.items())): record for record in records}
    ordered = [distinct[key] for key in sorted(distinct)]
    count = min(len(ordered), _MAX_RECORDS_OF_A_KIND)
    rounds: dict[Candidate, list[Round]] = {}
    for turn in range(count):
        for candidate, ms in ordered[turn * len(ordered) // count].items():
            rounds.setdefault(candidate, []).append(Round(typical_ms=ms, runs=1, turn=turn))
    measurements = [
        Measurement(candidate=candidate, outcome="ok", rounds=found)
        for candidate, found in sorted(rounds.items(), key=lambda item: item[0].label)
        if len(found) >= max(MIN_RECORDS, _MIN_SHARE * count)
    ]
    # Only what the class matches on is known of all its devices.
    names = {key: value[0] for key, value in match.items() if isinstance(value, list)}
    device = Device.model_validate({"platform": inputs.platform, "api_level": match.get("min_api"), **names})
    name = describe_match(match)
    title = f"{name} ({len(ordered):,} records from the field)"
    by_label = {one.candidate.label: one for one in measurements}
    target = MeasuredTarget(title, device, "measured", by_label, timings_of(measurements), measurements)
    return FieldKind(name, match, target)
