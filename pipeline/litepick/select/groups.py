"""Sorts the targets into groups of devices that each get a chain, and filters each group's candidates."""

from dataclasses import dataclass, replace
from functools import cached_property

from litepick.records.match import Match, canonical, holds
from litepick.records.measurement import FIRST_API_WITH_SOC_MODEL, Device
from litepick.records.plan import Step
from litepick.select.contender import Contender
from litepick.select.filters import exclusion, exclusion_elsewhere, lead_blockers
from litepick.select.inputs import PHONES, FieldKind, MeasuredTarget, PlatformInputs
from litepick.select.policies import Policy, policy_for


@dataclass(frozen=True, eq=False)
class DeviceGroup:
    """A measured kind of device or, with an empty `match`, every device that no class matches."""

    name: str
    match: Match
    targets: list[MeasuredTarget]
    policy: Policy
    contenders: list[Contender]
    # This is false for the default group if every target has its own class, since no known device then uses its chain.
    # It is also false for a kind from field records, which must not be able to stop a release.
    must_meet_budgets: bool
    is_own_kind: bool = False  # whether its targets are the same kind of device as those that get its chain

    @property
    def measured(self) -> bool:
        """Whether a candidate was timed on the platform itself, so that the latency budgets can be checked."""
        return any(contender.timed for contender in self.contenders) and self.targets[0].evidence == "measured"

    @cached_property
    def usable(self) -> list[Contender]:
        return [contender for contender in self.contenders if not contender.exclusion]

    @cached_property
    def admitted(self) -> list[Contender]:
        """The usable candidates that compete for a place in the chain.

        An accelerator that was not timed competes only if the user or the policy asks for it.
        """
        return [
            contender
            for contender in self.usable
            if contender.on_cpu or contender.timed or contender.requested or self.policy.admits_untimed(contender)
        ]


def device_groups(inputs: PlatformInputs) -> list[DeviceGroup]:
    """Returns the default group, then a group for each measured kind in the order in which an app must try them."""
    kinds: dict[str, tuple[Match, list[MeasuredTarget]]] = {}
    # Only the phones' loaders can tell which device they are on.
    for target in inputs.targets if inputs.platform in PHONES else ():
        if target.evidence == "measured" and (match := match_for(target.device, inputs)):
            kinds.setdefault(canonical(match), (match, []))[1].append(target)
    classes = [
        _group(inputs, "+".join(target.name for target in targets), match, targets) for match, targets in kinds.values()
    ]
    classes.sort(key=lambda group: (-len(group.match), group.name))
    all_matched = bool(classes) and sum(len(group.targets) for group in classes) == len(inputs.targets)
    return [_group(inputs, "default", {}, inputs.targets, must_meet_budgets=not all_matched), *classes]


def chip_groups(default: DeviceGroup, measured: list[DeviceGroup]) -> list[DeviceGroup]:
    """Returns a group for each chip that has a compiled file but no measured class.

    Each is a copy of the default group in which the files compiled for that chip are filtered again.
    """
    inputs, groups = default.policy.inputs, []
    for soc in inputs.chips:
        match: Match = {"soc_model": [soc]}
        if any(canonical(group.match) == canonical(match) for group in measured):
            continue
        contenders = [
            _filtered(_on_its_chip(contender), default.policy, match, budgets_apply=False)
            if contender.artifact.soc == soc
            else contender
            for contender in default.contenders
        ]
        groups.append(replace(default, name=soc, match=match, contenders=contenders))
    return groups


def field_group(kind: FieldKind, default: DeviceGroup) -> DeviceGroup:
    """Returns the group for a kind of device that is known only from field records.

    The records can reorder the candidates that passed every check, but cannot admit any other.
    """
    group = _group(default.policy.inputs, kind.name, kind.match, [kind.target], must_meet_budgets=False)
    contenders = [
        replace(contender, exclusion=exclusion_elsewhere(checked, default.policy, kind.match) or contender.exclusion)
        for contender, checked in zip(group.contenders, map(_on_its_chip, default.contenders), strict=True)
    ]
    return replace(group, contenders=contenders)


def _on_its_chip(contender: Contender) -> Contender:
    """Drops the targets with another chip from a compiled file's contender, since they say nothing about that file."""
    if not (soc := contender.artifact.soc):
        return contender
    return replace(
        contender, targets=[target for target in contender.targets if holds({"soc_model": [soc]}, target.device)]
    )


def _group(
    inputs: PlatformInputs, name: str, match: Match, targets: list[MeasuredTarget], *, must_meet_budgets: bool = True
) -> DeviceGroup:
    timed = bool(targets) and bool(set.intersection(*(set(target.timings) for target in targets)))
    policy = policy_for(inputs, targets if timed else [], _baseline_chain(inputs, match))
    accepted = [step.candidate for step in policy.baseline]
    budgets_apply = timed and targets[0].evidence == "measured"
    contenders = [
        _filtered(
            Contender(label, candidate, inputs, targets, candidate in accepted),
            policy,
            match,
            budgets_apply=budgets_apply,
        )
        for label, candidate in inputs.candidates.items()
    ]
    return DeviceGroup(name, match, targets, policy, contenders, must_meet_budgets, is_own_kind=bool(match))


def _filtered(contender: Contender, policy: Policy, match: Match, *, budgets_apply: bool) -> Contender:
    blockers = tuple(lead_blockers(contender, policy, budgets_apply=budgets_apply))
    return replace(contender, exclusion=exclusion(contender, policy, match), lead_blockers=blockers)


def _baseline_chain(inputs: PlatformInputs, match: Match) -> list[Step]:
    if inputs.baseline is None:
        return []
    same = (
        device_class.chain
        for device_class in inputs.baseline.device_classes
        if canonical(device_class.match) == canonical(match)
    )
    return next(same, inputs.baseline.chain)


def match_for(device: Device, inputs: PlatformInputs) -> Match:
    """Describes the device's kind in properties that an app can read on it. The match is empty if there are none."""
    android, class_by = device.platform == "android", inputs.settings.class_by
    readable = {"model": device.model}
    if android:
        readable["manufacturer"] = device.manufacturer
        if (device.api_level or FIRST_API_WITH_SOC_MODEL) >= FIRST_API_WITH_SOC_MODEL:
            readable["soc_model"] = device.soc_model
    known = {key: value for key, value in readable.items() if value and value.casefold() != "unknown"}
    wanted: list[str] = [key for key in class_by if key != "api_level"]
    if not all(key in known for key in wanted):
        wanted = ["manufacturer", "model"] if "model" in known else []
    if known.get("soc_model", "").casefold() in map(str.casefold, inputs.chips):
        # This overrides `class_by`, because only a class that names the chip may hold a compiled file.
        wanted.append("soc_model")
    match: Match = {key: [known[key]] for key in wanted if key in known}
    if "api_level" in class_by and android and device.api_level:
        match |= {"min_api": device.api_level, "max_api": device.api_level}
    return match
