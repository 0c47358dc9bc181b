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
    by_proxy: bool  # whether a computer's timings helped to choose the best set


class _GroupRank(NamedTuple):
    """The sort key for how well a set of files does on one group of devices."""

    nothing_can_lead: bool
    tier: Tier = Tier()
    slowdown: float = 1.0  # against the files that are left out


class _FileSetRank(NamedTuple):
    worst_group: _GroupRank
    leaves_baseline: bool
    slower_fallback: bool
    file_count: int
    # The files' positions in the order that applies when the platform's own timings do not tell them apart.
    places: list[int]


def rank_files(inputs: PlatformInputs, groups: list[DeviceGroup]) -> Ranking:
    """Ranks every set of up to `policy.max_files` plain files.

    The files of a set must have the same inputs and outputs, because an app feeds every step of a chain alike.
    """
    variants = inputs.check.variants
    usable = sorted({contender.artifact.name for group in groups for contender in group.usable})
    plain = [variants[name].artifact for name in usable if is_plain(variants[name].artifact)]
    sets = [
        files
        for count in range(1, min(inputs.settings.max_files, len(plain)) + 1)
        for files in combinations(plain, count)
        if all(fit_one_chain(inputs, files[0].name, file.name) for file in files[1:])
    ]
    budgeted_groups = [group for group in groups if group.must_meet_budgets]
    timed = any(
        contender.timed and contender.can_lead and is_plain(contender.artifact)
        for group in budgeted_groups
        for contender in group.admitted
    )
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
    """Whether two variants have the same inputs and outputs, so that they can be steps of one chain."""
    check = inputs.check
    entry_point = check.source.main_entry_point
    first_file, second_file = check.variants[first].artifact, check.variants[second].artifact
    return _interface(first_file, entry_point) == _interface(second_file, entry_point)


def _interface(artifact: Artifact, entry_point: EntryPoint) -> Hashable:
    """Returns a file's inputs and outputs in a form that can be compared.

    A Core ML model counts as having those of the source, whatever it calls its features.
    """
    inputs, outputs = (artifact.inputs, artifact.outputs) if artifact.format == "tflite" else ([], [])
    return tuple(
        frozenset((spec.name, spec.dtype, tuple(spec.shape), spec.quantization) for spec in specs)
        for specs in (inputs or entry_point.inputs, outputs or entry_point.outputs)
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
    leads = [contender for contender in group.admitted if contender.can_lead and is_plain(contender.artifact)]
    ours = [contender for contender in leads if contender.artifact.name in names]
    rivals = [contender for contender in leads if contender.artifact.name not in names]
    if group.policy.has_fixed_order:
        # An accelerator does not count for its file if the CPU path of a file outside the set is faster.
        cpu_paths = [contender for contender in rivals if contender.on_cpu]
        ours = [contender for contender in ours if contender.on_cpu or not slower_than(contender, cpu_paths)]
    if not ours:
        return _GroupRank(nothing_can_lead=True)
    tier = min(map(group.policy.tier, ours))
    ours, rivals = (
        [contender for contender in side if group.policy.tier(contender) <= tier] for side in (ours, rivals)
    )
    return _GroupRank(False, tier, slowdown_ratio(ours, rivals, allowance))


def _has_slower_fallback(group: DeviceGroup, names: set[str]) -> bool:
    cpu_paths = [contender for contender in group.usable if contender.on_cpu]
    return slowdown_ratio([contender for contender in cpu_paths if contender.artifact.name in names], cpu_paths) > 1
