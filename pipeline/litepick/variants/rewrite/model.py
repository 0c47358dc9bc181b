"""Rewrites a whole .tflite."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from litepick.backends import DEFAULT_CPU
from litepick.backends.predict import registry, rules_for
from litepick.backends.rules import Rules
from litepick.records.names import Options
from litepick.records.rewrite import AppliedRule
from litepick.tflite.graph import Graph, Subgraph
from litepick.tflite.reader import read_graph
from litepick.tflite.releases import Release
from litepick.variants.rewrite.draft import Draft, as_subgraph
from litepick.variants.rewrite.engine import Engine
from litepick.variants.rewrite.loading import load

if TYPE_CHECKING:
    from litepick.tflite.model_file import ModelFile

# These list nodes or tensors by their place in the file.
_POSITIONAL_METADATA = frozenset({"model_control_dependencies", "OfflineMemoryAllocation"})


class Rewritten(NamedTuple):
    file: ModelFile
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
    """None if there is nothing to do. The same arguments give the same bytes.

    `delegates` are served in their order, none at the cost of an earlier one, of a `protected` one or of the CPU's.
    Those without coverage rules are passed over. `runtime` is a TensorFlow Lite version. With no `signature`, every
    subgraph is rewritten. With `spare_cpu`, rewrites that would slow the CPU by more than 10% are left out.
    """
    from litepick.variants.rewrite.writing import write

    graph = read_graph(path)
    subgraphs = graph.subgraphs if signature is None else _used_only_by(graph, signature)
    rules = {
        name: rules_for(name, options, compiled_model=compiled_model)
        for name, options in {**(protected or {}), **delegates}.items()
        if name in registry(compiled_model)
    }
    targets, guards = ([rules[name] for name in names if name in rules] for names in (delegates, protected or {}))
    drafts = rewrite_graph(graph, subgraphs, targets, runtime, protected=guards, spare_cpu=spare_cpu)
    return Rewritten(write(path, graph, drafts), applied_rules(graph, drafts)) if drafts else None


def _used_only_by(graph: Graph, signature: str) -> list[Subgraph]:
    """The signature's subgraphs, without those that another signature also runs: nothing would check that one."""
    main = graph.subgraph(signature)
    others = (graph.subgraph(key) for key in graph.signatures if graph.subgraph(key) is not main)
    shared = {subgraph for other in others for subgraph in graph.reachable(other)}
    return [subgraph for subgraph in graph.reachable(main) if subgraph not in shared]


def rewrite_graph(
    graph: Graph,
    subgraphs: Sequence[Subgraph],
    targets: Sequence[Rules],
    runtime: Release,
    *,
    protected: Sequence[Rules] = (),
    spare_cpu: bool = True,
) -> dict[int, Draft]:
    """Those of `subgraphs` that gain, by index."""
    if not _POSITIONAL_METADATA.isdisjoint(graph.metadata):
        return {}
    # The earlier XNNPACK judges the CPU's side under either runtime: iOS has it, and the later one takes no less.
    fallback = rules_for(DEFAULT_CPU)
    targets, protected = ([one for one in side if not isinstance(one, type(fallback))] for side in (targets, protected))
    engine = Engine(targets, protected, fallback, runtime, spare_cpu=spare_cpu)
    drafts = {one.index: engine.improve(load(one)) for one in subgraphs}
    return {index: draft for index, draft in drafts.items() if draft}


def graph_with(graph: Graph, drafts: Mapping[int, Draft]) -> Graph:
    """As it would be read back, as far as a delegate's rules look, with no file written."""
    subgraphs = list(graph.subgraphs)
    for index, draft in drafts.items():
        made = as_subgraph(draft.order())
        subgraphs[index] = Subgraph(
            index, "", made.tensors, made.nodes, subgraphs[index].inputs, subgraphs[index].outputs
        )
    return replace(graph, subgraphs=tuple(subgraphs))


def applied_rules(graph: Graph, drafts: Mapping[int, Draft]) -> tuple[AppliedRule, ...]:
    layers: dict[str, list[str]] = {}
    for index, draft in drafts.items():
        for rule, origin in dict.fromkeys(draft.applied):
            layers.setdefault(rule, []).append(graph.subgraphs[index].nodes[origin].layer)
    return tuple(
        AppliedRule(rule, len(names), tuple(dict.fromkeys(filter(None, names)))) for rule, names in layers.items()
    )
