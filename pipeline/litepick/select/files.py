"""Ranks the sets of files that a platform could ship."""

from collections.abc import Hashable
from itertools import combinations
from typing import NamedTuple

from litepick.records.artifact import Artifact
from litepick.records.source import EntryPoint
from litepick.select.contender import slowdown_ratio, slower_than
from litepick.select.groups import DeviceGroup
from litepick.select.inputs import PlatformInputs, is_plain
from litepick.select.policies import Tier
from litepick.select.untimed import FileOrder, untimed_order


class Ranking(NamedTuple):
    sets: list[frozenset[str]]  # variant names, best first
    by_proxy: bool  # a computer's timings had a say in the first


class _GroupRank(NamedTuple):
    """How well a set of files serves one group."""

    nothing_can_lead: bool
    tier: Tier = Tier()
    slowdown: float = 1.0  # against the files that are left out


class _FileSetRank(NamedTuple):
    worst_served: _GroupRank
    leaves_baseline: bool
    slower_fallback: bool
    file_count: int
    places: list[int]  # among files that the platform's own timings do not tell apart


def rank_files(inputs: PlatformInputs, groups: list[DeviceGroup]) -> Ranking:
    """The files of a set have the same inputs and outputs, as a chain requires."""
    variants = inputs.check.variants
    usable = sorted({one.artifact.name for group in groups for one in group.usable})
    plain = [variants[name].artifact for name in usable if is_plain(variants[name].artifact)]
    sets = [
        files
        for count in range(1, min(inputs.settings.max_files, len(plain)) + 1)
        for files in combinations(plain, count)
        if all(fit_one_chain(inputs, files[0].name, file.name) for file in files[1:])
    ]
    binding = [group for group in groups if group.must_meet_budgets]
    timed = any(one.timed and one.can_lead and is_plain(one.artifact) for group in binding for one in group.admitted)
    order = FileOrder([]) if timed else untimed_order(groups[0])
    names = list(dict.fromkeys([*order.names, *inputs.file_places]))
    sets.sort(key=lambda files: _file_set_rank(groups, {file.name for file in files}, names))
    # Converted and compiled files do not count towards `max_files`.
    others = [name for name in usable if not is_plain(variants[name].artifact)]
    others += [name for name, variant in variants.items() if variant.artifact.soc in inputs.chips]
    ranked = [
        frozenset(file.name for file in files) | {name for name in others if fit_one_chain(inputs, files[0].name, name)}
        for files in sets
    ]
    return Ranking(ranked, order.by_proxy)


def fit_one_chain(inputs: PlatformInputs, first: str, second: str) -> bool:
    check = inputs.check
    return (
        len({_interface(check.variants[name].artifact, check.source.main_entry_point) for name in (first, second)}) == 1
    )


def _interface(artifact: Artifact, entry_point: EntryPoint) -> Hashable:
    """A converted model has the source's, whatever Core ML calls its features."""
    own = (artifact.inputs, artifact.outputs) if artifact.format == "tflite" else ([], [])
    return tuple(
        frozenset((spec.name, spec.dtype, tuple(spec.shape), spec.quantization) for spec in specs)
        for specs in (own[0] or entry_point.inputs, own[1] or entry_point.outputs)
    )


def _file_set_rank(groups: list[DeviceGroup], names: set[str], order: list[str]) -> _FileSetRank:
    policy = groups[0].policy
    in_baseline = bool(policy.baseline) and policy.baseline[-1].artifact in names
    groups = [group for group in groups if group.must_meet_budgets]
    return _FileSetRank(
        max(_group_rank(group, names, policy.inputs.settings.tie_share if in_baseline else 0) for group in groups),
        not in_baseline,
        any(_has_slower_fallback(group, names) for group in groups),
        len(names),
        sorted(map(order.index, names)),
    )


def _group_rank(group: DeviceGroup, names: set[str], allowance: float) -> _GroupRank:
    leads = [one for one in group.admitted if one.can_lead and is_plain(one.artifact)]
    ours = [one for one in leads if one.artifact.name in names]
    rivals = [one for one in leads if one.artifact.name not in names]
    if group.policy.has_fixed_order:
        # No file earns its place through an accelerator that another file's CPU path beats.
        cpu_paths = [one for one in rivals if one.on_cpu]
        ours = [one for one in ours if one.on_cpu or not slower_than(one, cpu_paths)]
    if not ours:
        return _GroupRank(nothing_can_lead=True)
    tier = min(map(group.policy.tier, ours))
    ours, rivals = ([one for one in side if group.policy.tier(one) <= tier] for side in (ours, rivals))
    return _GroupRank(False, tier, slowdown_ratio(ours, rivals, allowance))


def _has_slower_fallback(group: DeviceGroup, names: set[str]) -> bool:
    cpu_paths = [one for one in group.usable if one.on_cpu]
    return slowdown_ratio([one for one in cpu_paths if one.artifact.name in names], cpu_paths) > 1
