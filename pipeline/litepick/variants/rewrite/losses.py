"""Whether a rewritten graph, or a file made from it, serves the delegates as well as the original does."""

from collections.abc import Mapping

from litepick.backends import DEFAULT_CPU
from litepick.backends.predict import Prediction, predict, registry, rules_for
from litepick.config.delegate import DelegateSettings
from litepick.config.policy import PlatformPolicy
from litepick.records.coverage import Coverage
from litepick.records.names import Delegate, Options
from litepick.tflite.graph import Graph, Node
from litepick.tflite.kernel_faults import faults_of

Coverages = Mapping[Delegate, Coverage]

LIMITS = PlatformPolicy()
# Adding or removing a few reshapes moves a share of the compute by less than this.
_NOTABLE_COMPUTE = 0.01
# Quantizing adds conversions, which can join partitions. This many more nodes are assumed to be within reach.
_MAX_NODES_GAINED = 8


def default_options(delegate: Delegate) -> Options:
    """The defaults, so that editing conf/delegate/ converts nothing."""
    return DelegateSettings().combinations(delegate)[0]


def coverages(graph: Graph, signature: str, compiled_model: bool) -> Coverages:
    return {
        name: predict(graph, name, default_options(name), signature=signature, compiled_model=compiled_model)
        for name in registry(compiled_model)
    }


def usable(found: Coverages) -> list[Delegate]:
    """XNNPACK, and the accelerators that the default policy would let into a chain."""
    return [name for name, coverage in found.items() if name == DEFAULT_CPU or _level(coverage)]


def losers(before: Coverages, after: Coverages) -> list[Delegate]:
    """The delegates that leave more to the CPU than they did, fall under a limit of the policy, or now fail."""
    return [
        name
        for name, old in before.items()
        if _takes_less(old, after[name]) or (name != DEFAULT_CPU and _level(after[name]) < _level(old))
    ]


def is_acceptable(before: Coverages, after: Coverages) -> bool:
    """A usable delegate may lose nothing. One that no chain could hold anyway may, but only for a real gain."""
    lost = losers(before, after)
    if not set(lost).isdisjoint(usable(before)):
        return False
    gains_accelerator = any(_level(after[name]) > _level(before[name]) for name in before if name != DEFAULT_CPU)
    gains_on_cpu = _compute(after[DEFAULT_CPU]) > _compute(before[DEFAULT_CPU]) + _NOTABLE_COMPUTE
    return not lost or gains_accelerator or gains_on_cpu


def costs_an_accelerator(original: Graph, rewritten: Graph, signature: str, compiled_model: bool) -> bool:
    """For two files of one variant: whether an accelerator falls under a limit of the policy, or now fails."""
    if crashing_nodes(rewritten) < crashing_nodes(original):
        return False
    before, after = (coverages(graph, signature, compiled_model) for graph in (original, rewritten))
    return any(_level(after[name]) < _level(before[name]) for name in before if name != DEFAULT_CPU)


def may_cost_an_accelerator(converted: Graph, file: Graph, signature: str, compiled_model: bool) -> bool:
    """Whether the same variant of the float graph `converted` could serve an accelerator better than `file` does.

    That variant is not built yet. A delegate is assumed to refuse the same layers in it as in `file`.
    """
    main = converted.subgraph(signature)
    for name in registry(compiled_model).keys() - {DEFAULT_CPU}:
        rules = rules_for(name, default_options(name), compiled_model=compiled_model)
        found = Prediction(file, rules, signature)
        layers = {_origin(found.subgraph.nodes[index]) for index in found.refusals[found.subgraph.index]}
        refused = rules.refusals(main).keys() | {node.index for node in main.nodes if _origin(node) in layers}
        share = (len(rules.select(main, refused)) + _MAX_NODES_GAINED) / max(len(main.nodes), 1)
        if _level(found.coverage) < _level_of_share(share):
            return True
    return False


def crashing_nodes(graph: Graph) -> int:
    """How many nodes an older runtime can run on neither CPU path. A graph with any has no accelerator to lose."""
    nodes = (node for subgraph in graph.subgraphs for node in subgraph.nodes)
    return sum(any(fault.builtin and fault.xnnpack for fault in faults_of(node)) for node in nodes)


def _origin(node: Node) -> tuple[str, str]:
    """A rewritten node's tensor has the name of the node that it replaced, then a semicolon."""
    return node.op, node.output.name.partition(";")[0]


def _level(coverage: Coverage) -> int:
    """0 for an accelerator that cannot be used, 1 for one that may be in a chain, and 2 for one that may lead it."""
    return 0 if coverage.expected_to_fail else _level_of_share(coverage.share)


def _level_of_share(share: float) -> int:
    return (share >= LIMITS.min_coverage) + (share >= LIMITS.lead_coverage)


def _takes_less(old: Coverage, new: Coverage) -> bool:
    """A share of the nodes that falls only because there are fewer nodes is no loss."""
    if old.expected_to_fail or not old.delegated:
        return False
    leaves_more = new.share < old.share and new.total - new.delegated > old.total - old.delegated
    return new.expected_to_fail or leaves_more or _compute(new) < _compute(old) - _NOTABLE_COMPUTE


def _compute(coverage: Coverage) -> float:
    return coverage.compute_share or 0
