"""What was rewritten in a graph. Plain dataclasses, so that `inspect` need not import pydantic."""

from dataclasses import dataclass

from litepick.records.coverage import Coverage


@dataclass(frozen=True)
class AppliedRule:
    rule: str
    count: int  # the nodes that it replaced
    layers: tuple[str, ...] = ()  # the names of those nodes' layers, without repeats


@dataclass(frozen=True)
class Mending:
    """The predicted result of rewriting a graph for one delegate."""

    coverage: Coverage
    applied: tuple[AppliedRule, ...]
    mended: frozenset[int]  # the nodes of the original graph that would leave the CPU or disappear
