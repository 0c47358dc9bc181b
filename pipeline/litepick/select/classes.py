"""Lists a platform's device classes.

A class is a kind of device that was measured or is known from field records, a chip with a compiled file, or the
devices on which `policy.deny` rules out a delegate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from litepick.records.match import Match, canonical, describe_match, intersection
from litepick.records.names import Delegate, Evidence
from litepick.select.chains import Chain, build_chain
from litepick.select.inputs import MeasuredTarget, PlatformInputs


class ClassChain(NamedTuple):
    name: str
    match: Match
    chain: Chain


@dataclass(frozen=True)
class Decision:
    """All the chains of one platform. If no plan is possible, the chains have outcomes but no steps."""

    inputs: PlatformInputs
    default: Chain
    measured: list[Chain]
    classes: Sequence[ClassChain] = ()
    field: Sequence[Chain] = ()
    chips: Sequence[Chain] = ()  # Chains that use a compiled file, for chips on which no device was measured.
    file_evidence: Evidence | None = None
    runner_up: str | None = None  # the file that would have shipped next

    def chain_on(self, target: MeasuredTarget) -> Chain:
        return next((chain for chain in self.measured if target in chain.group.targets), self.default)


def device_classes(default: Chain, kinds: list[Chain]) -> list[ClassChain]:
    """Lists the classes with the narrower ones first, because an app takes the first class that matches.

    A class whose match repeats an earlier one is dropped.
    """
    classes: list[ClassChain] = []
    for chain in kinds:
        classes += [*_denial_classes(chain), ClassChain(chain.group.name, chain.group.match, chain)]
    reachable: dict[str, ClassChain] = {}
    for device_class in (*classes, *_denial_classes(default)):
        reachable.setdefault(canonical(device_class.match), device_class)
    return list(reachable.values())


def _denial_classes(chain: Chain) -> Iterator[ClassChain]:
    """Yields copies of the chain without the delegates that `policy.deny` rules out on some of its devices.

    A phone that falls under two denials needs a class that applies both, ahead of the class for either one.
    """
    group, seen, in_use = chain.group, set(), {contender.backend.name for contender in (*chain.steps, *chain.trials)}
    for denied, match in sorted(_denial_combinations(chain), key=lambda overlap: -len(overlap[0])):
        narrowed = intersection(group.match, match)
        if narrowed and canonical(narrowed) not in seen and in_use.intersection(denied):
            seen.add(canonical(narrowed))
            where = f"{group.name}, {describe_match(match)}" if group.match else describe_match(match)
            yield ClassChain(f"{where} (no {', '.join(denied)})", narrowed, _without_delegates(chain, denied))


def _without_delegates(chain: Chain, denied: tuple[Delegate, ...]) -> Chain:
    reduced = build_chain(chain.group, chain.files, denied)
    steps = {contender.label for contender in reduced.steps}
    trials = [
        contender for contender in chain.trials if contender.backend.name not in denied and contender.label not in steps
    ]
    return replace(reduced, trials=trials)


def _denial_combinations(chain: Chain) -> list[tuple[tuple[Delegate, ...], Match]]:
    """Returns each combination of denials that can apply to one device, as its delegates and its match.

    A combination has at most one denial of each delegate.
    """
    inputs, usable = (
        chain.group.policy.inputs,
        {contender.backend.name for contender in (*chain.group.usable, *chain.trials)},
    )
    overlaps: list[tuple[tuple[Delegate, ...], Match]] = [((), {})]
    for denial in inputs.settings.deny:
        ios_can_read = inputs.platform == "ios" and denial.match.keys() <= {"model", "manufacturer"}
        if denial.delegate in usable and (inputs.platform == "android" or ios_can_read):
            overlaps += [
                ((*denied, denial.delegate), both)
                for denied, match in overlaps
                if denial.delegate not in denied and (both := intersection(match, denial.match))
            ]
    return overlaps[1:]
