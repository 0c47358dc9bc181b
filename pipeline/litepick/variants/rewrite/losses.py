"""Decides whether the delegates take as much of a rewritten graph, or of a file made from it, as of the original."""

from collections.abc import Iterator, Mapping

from litepick.backends import DEFAULT_CPU, backend_for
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
_NOTABLE_COMPUTE_SHARE = 0.01
# Quantizing adds conversions, which can join partitions. That is assumed to give a delegate up to this many nodes.
_MAX_NODES_GAINED = 8
_LAYERS = ("FULLY_CONNECTED", "CONV_2D")


def default_options(delegate: Delegate) -> Options:
    """Returns the delegate's default options.

    Rewriting ignores the user's options, so that an edit in conf/delegate/ does not convert the model again.
    """
    return DelegateSettings().combinations(delegate)[0]


def coverages(graph: Graph, signature: str, compiled_model: bool) -> Coverages:
    return {
        name: predict(graph, name, default_options(name), signature=signature, compiled_model=compiled_model)
        for name in registry(compiled_model)
    }


def usable(by_delegate: Coverages) -> list[Delegate]:
    """Returns XNNPACK, and the accelerators that the default policy would let into a chain."""
    return [name for name, coverage in by_delegate.items() if name == DEFAULT_CPU or _chain_level(coverage)]


def _losing_delegates(before: Coverages, after: Coverages) -> list[Delegate]:
    """Returns the delegates that leave more to the CPU than before, fall under a limit of the policy, or fail."""
    return [
        name
        for name, old in before.items()
        if _takes_less(old, after[name]) or (name != DEFAULT_CPU and _chain_level(after[name]) < _chain_level(old))
    ]


def is_acceptable(before: Coverages, after: Coverages, *, is_faster: bool = False) -> bool:
    """Whether a rewrite may be kept, given each delegate's coverage before and after it.

    A usable delegate must lose nothing. Any other delegate may lose, but only if an accelerator or XNNPACK clearly
    gains, or if the new graph is known to be faster on the CPU.
    """
    lost = _losing_delegates(before, after)
    if not set(lost).isdisjoint(usable(before)):
        return False
    gains_accelerator = any(
        _chain_level(after[name]) > _chain_level(before[name]) for name in before if name != DEFAULT_CPU
    )
    gain_on_cpu = _compute_share(after[DEFAULT_CPU]) - _compute_share(before[DEFAULT_CPU])
    return not lost or is_faster or gains_accelerator or gain_on_cpu > _NOTABLE_COMPUTE_SHARE


def costs_an_accelerator(original: Graph, rewritten: Graph, signature: str, compiled_model: bool) -> bool:
    """Whether an accelerator falls under a limit of the policy, or fails, on the rewritten file of a variant."""
    if crashing_nodes(rewritten) < crashing_nodes(original):
        return False
    before, after = (coverages(graph, signature, compiled_model) for graph in (original, rewritten))
    return any(_chain_level(after[name]) < _chain_level(before[name]) for name in before if name != DEFAULT_CPU)


def may_cost_an_accelerator(converted: Graph, file: Graph, signature: str, compiled_model: bool) -> bool:
    """Whether the same variant of the float graph `converted` might suit an accelerator better than `file`.

    That variant has not been built, so a delegate is assumed to refuse the same layers in it as in `file`.
    """
    main = converted.subgraph(signature)
    for name in registry(compiled_model).keys() - {DEFAULT_CPU}:
        rules = rules_for(name, default_options(name), compiled_model=compiled_model)
        prediction = Prediction(file, rules, signature)
        layers = {
            _op_and_layer(prediction.subgraph.nodes[index]) for index in prediction.refusals[prediction.subgraph.index]
        }
        refused = rules.refusals(main).keys() | {node.index for node in main.nodes if _op_and_layer(node) in layers}
        share = (len(rules.select(main, refused)) + _MAX_NODES_GAINED) / max(len(main.nodes), 1)
        if _chain_level(prediction.coverage) < _chain_level_of_share(share):
            return True
    return False


def gpu_can_lead(graph: Graph, signature: str, compiled_model: bool) -> bool:
    """Whether every GPU delegate takes enough of the graph to come first in a chain, or to be a trial."""
    return all(_chain_level(gpu.coverage) == 2 for gpu in _on_gpus(graph, signature, compiled_model))


def gpu_is_usable(graph: Graph, signature: str, compiled_model: bool) -> bool:
    return all(_chain_level(gpu.coverage) for gpu in _on_gpus(graph, signature, compiled_model))


def gpu_refuses_weights(graph: Graph, signature: str, compiled_model: bool) -> bool:
    """Whether a GPU delegate refuses a layer with quantized weights, which no other float graph would change."""
    return any(
        (node := prediction.subgraph.nodes[index]).op in _LAYERS and node.input(1).quantization
        for prediction in _on_gpus(graph, signature, compiled_model)
        for index in prediction.refusals[prediction.subgraph.index]
    )


def _on_gpus(graph: Graph, signature: str, compiled_model: bool) -> Iterator[Prediction]:
    """Leaves out a delegate that could run no form of a file with several subgraphs."""
    for name, rules in registry(compiled_model).items():
        if backend_for(name).on_gpu and not (rules.holds_one_subgraph and len(graph.subgraphs) > 1):
            yield Prediction(graph, rules_for(name, default_options(name), compiled_model=compiled_model), signature)


def crashing_nodes(graph: Graph) -> int:
    """Counts the nodes that an older runtime can run neither with XNNPACK nor without.

    A graph with such a node does not run there at all, so it has no accelerator to lose.
    """
    return sum(any(fault.builtin and fault.xnnpack for fault in faults_of(node)) for node in graph.all_nodes())


def _op_and_layer(node: Node) -> tuple[str, str]:
    """Returns a key that matches a node with its counterpart in another form of the graph.

    The name of a new node's output starts with that of the replaced node's output, up to the first semicolon.
    """
    return node.op, node.output.name.partition(";")[0]


def _chain_level(coverage: Coverage) -> int:
    """Returns 0 if the accelerator cannot be used, 1 if it may be in a chain, and 2 if it may come first in one."""
    return 0 if coverage.expected_to_fail else _chain_level_of_share(coverage.share)


def _chain_level_of_share(share: float) -> int:
    return (share >= LIMITS.min_coverage) + (share >= LIMITS.lead_coverage)


def _takes_less(old: Coverage, new: Coverage) -> bool:
    """Whether a delegate that worked before fails, or leaves more nodes or notably more compute to the CPU.

    A share of the nodes that falls only because the graph got smaller does not count as a loss.
    """
    if old.expected_to_fail or not old.delegated:
        return False
    leaves_more = new.share < old.share and new.total - new.delegated > old.total - old.delegated
    return new.expected_to_fail or leaves_more or _compute_share(new) < _compute_share(old) - _NOTABLE_COMPUTE_SHARE


def _compute_share(coverage: Coverage) -> float:
    return coverage.compute_share or 0
