"""Rewrites a whole model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from litepick.backends import DEFAULT_CPU
from litepick.backends.predict import registry, rules_for
from litepick.backends.rules import Rules
from litepick.records.names import Options
from litepick.records.rewrite import AppliedRule
from litepick.tflite.graph import Graph, Subgraph
from litepick.tflite.reader import read_graph
from litepick.tflite.releases import Release
from litepick.tflite.versions import true_version
from litepick.variants.rewrite.editing import Editor
from litepick.variants.rewrite.engine import Engine
from litepick.variants.rewrite.loading import load
from litepick.variants.rewrite.merging import Rewrites, graph_for_prediction, graph_for_saving

# These entries list nodes or tensors by their position in the file, so any rewrite would make them wrong.
_POSITIONAL_METADATA = frozenset({"model_control_dependencies", "OfflineMemoryAllocation"})


class Rewritten(NamedTuple):
    graph: Graph
    applied: tuple[AppliedRule, ...]


def rewrite_model(
    path: Path,
    delegates: Mapping[str, Options],
    runtime: Release,
    signature: str | None = None,
    *,
    protected: Mapping[str, Options] | None = None,
    spare_cpu: bool = True,
    compiled_model: bool = False,
) -> Rewritten | None:
    """Returns None if no rewrite is worth making. The same arguments always give the same graph.

    The model is rewritten for each of `delegates` in turn, and none gains at the cost of an earlier one, of a
    `protected` one or of XNNPACK. Delegates that have no coverage rules are skipped. `runtime` is a TensorFlow Lite
    version. Without a `signature`, every subgraph is rewritten. With `spare_cpu`, rewrites that would slow the CPU by
    more than 10% are left out.
    """
    graph = read_graph(path)
    subgraphs = graph.subgraphs if signature is None else _used_only_by(graph, signature)
    rules = {
        name: rules_for(name, options, compiled_model=compiled_model)
        for name, options in {**(protected or {}), **delegates}.items()
        if name in registry(compiled_model)
    }
    targets = [rules[name] for name in delegates if name in rules]
    protected_rules = [rules[name] for name in protected or {} if name in rules]
    rewrites = rewrite_subgraphs(graph, subgraphs, targets, runtime, protected=protected_rules, spare_cpu=spare_cpu)
    if not rewrites:
        return None
    applied = applied_rules(graph, rewrites)
    return Rewritten(graph_for_saving(graph, rewrites), applied)


def rewrite_subgraphs(
    graph: Graph,
    subgraphs: Sequence[Subgraph],
    targets: Sequence[Rules],
    runtime: Release,
    *,
    protected: Sequence[Rules] = (),
    spare_cpu: bool = True,
) -> Rewrites:
    """Returns a rewritten copy of each of `subgraphs` that gains by it. `graph` does not change."""
    if not can_be_rewritten(graph):
        return {}
    # The CPU is always judged by the older XNNPACK's rules, since iOS has that one and the newer one takes no less.
    cpu = rules_for(DEFAULT_CPU)
    targets = [rules for rules in targets if not isinstance(rules, type(cpu))]
    protected = [rules for rules in protected if not isinstance(rules, type(cpu))]
    engine = Engine(targets, protected, cpu, runtime, spare_cpu=spare_cpu)
    rewrites, avoids_a_fault = {}, False
    for subgraph in subgraphs:
        working = load(subgraph)
        Editor(working, [], runtime).avoid_kernel_faults()
        avoids_a_fault |= bool(working.applied)
        if (improved := engine.improve(working)).applied:
            rewrites[subgraph.index] = improved
    # A file that some runtimes fail on is worth replacing even if a delegate then takes less of it.
    if rewrites and not avoids_a_fault and _loses_by_raised_versions(graph, rewrites, engine):
        return {}
    return rewrites


def can_be_rewritten(graph: Graph) -> bool:
    """False if the file's metadata or signatures refer to inner nodes or tensors, which a rewrite might remove."""
    for signature in graph.signatures.values():
        subgraph = graph.subgraphs[signature.subgraph]
        if not {*signature.inputs.values(), *signature.outputs.values()} <= {*subgraph.inputs, *subgraph.outputs}:
            return False
    return _POSITIONAL_METADATA.isdisjoint(graph.metadata)


def applied_rules(graph: Graph, rewrites: Rewrites) -> tuple[AppliedRule, ...]:
    layers: dict[str, list[str]] = {}
    for index, rewritten in rewrites.items():
        for rule, origin in dict.fromkeys(rewritten.applied):
            layers.setdefault(rule, []).append(graph.subgraphs[index].nodes[origin].layer)
    return tuple(
        AppliedRule(rule, len(names), tuple(dict.fromkeys(filter(None, names)))) for rule, names in layers.items()
    )


def _used_only_by(graph: Graph, signature: str) -> list[Subgraph]:
    """Returns the signature's subgraphs, except those that another signature also runs, since that is not checked."""
    main = graph.subgraph(signature)
    others = (graph.subgraph(key) for key in graph.signatures if graph.subgraph(key) is not main)
    shared = {subgraph for other in others for subgraph in graph.reachable(other)}
    return [subgraph for subgraph in graph.reachable(main) if subgraph not in shared]


def _loses_by_raised_versions(graph: Graph, rewrites: Rewrites, engine: Engine) -> bool:
    """Whether a delegate would take less of the saved file than of the original.

    Saving raises every op version that is too low, in every subgraph, and a delegate may refuse the raised version.
    The engine works with the raised versions from the start, so it cannot see that loss by itself.
    """
    raised = [old for old in graph.subgraphs if any(true_version(node) > node.version for node in old.nodes)]
    if not raised:
        return False
    saved = graph_for_prediction(graph, rewrites)
    return any(engine.loses_coverage(old, saved.subgraphs[old.index]) for old in raised)
