"""Reads the coverage of a proven run. As everywhere else, nodes that only unpack weights are not counted."""

from dataclasses import replace

from litepick.backends import DEFAULT_CPU, backend_for
from litepick.records.coverage import Coverage
from litepick.records.names import Delegate
from litepick.targets.bench import CandidateFailed
from litepick.targets.benchmark_model.log import Log, Replacement
from litepick.targets.benchmark_model.runtime_info import partitions_of
from litepick.tflite.graph import Graph, Subgraph
from litepick.tflite.placement import coverage_of

_FLEX = "TfLiteFlexDelegate"


def read_coverage(
    log: Log, graph: Graph, signature: str, delegate: Delegate, runtime_info: bytes = b""
) -> Coverage | None:
    """Returns the coverage from the runtime info if there is any, or else from the log.

    Returns None if the log has no count either.
    """
    subgraph, backend = graph.subgraph(signature), backend_for(delegate)
    if (name := backend.tool_name) is None:
        return Coverage("measured", len(subgraph.counted), len(subgraph.counted), compute_share=1.0)
    partitions = partitions_of(runtime_info, subgraph.index, name)
    if partitions is None:
        coverage = _from_log(log, graph, signature, name)
    else:
        coverage = coverage_of_nodes(
            log, graph, signature, [node for nodes in partitions for node in nodes], len(partitions)
        )
    if coverage is None:
        return None
    if coverage.total and not coverage.delegated:
        raise CandidateFailed("refused", "the delegate took no node, so the run was on the CPU")
    warnings = (*coverage.warnings, *backend.log_remarks(log))
    return replace(coverage, warnings=warnings, gpu_backend=backend.gpu_backend_in(log))


def _from_log(log: Log, graph: Graph, signature: str, name: str) -> Coverage | None:
    subgraph = graph.subgraph(signature)
    count = _count_for(subgraph, log, name)
    if log.applied.get(name) == "full" or (count and count.nodes == len(subgraph.nodes)):
        return coverage_of_nodes(log, graph, signature, [node.index for node in subgraph.nodes], 1)
    if count is None:
        return None
    # XNNPACK's count includes the nodes that unpack fp16 weights. The other delegates leave all of those to the CPU,
    # unless they take the whole graph.
    unpacks_fp16 = name == backend_for(DEFAULT_CPU).tool_name
    unpacking = [node for node in subgraph.unpacking if unpacks_fp16 or subgraph.nodes[node].op == "DENSIFY"]
    delegated = min(max(count.nodes - len(unpacking), 1), len(subgraph.counted))
    refused = dict(log.refused_ops)
    unrefused = [node.index for node in subgraph.counted if node.op not in refused]
    if len(unrefused) == delegated:
        return coverage_of_nodes(log, graph, signature, unrefused, log.kernels(name))
    warnings = [f"{op}: {reason}" for op, reason in log.refused_ops]
    if unpacking:
        warnings.append("The count may be low: the log does not tell nodes that unpack weights from the others.")
    return Coverage("measured", delegated, len(subgraph.counted), log.kernels(name), warnings=tuple(warnings))


def _count_for(subgraph: Subgraph, log: Log, name: str) -> Replacement | None:
    """Returns the delegate's count for this subgraph.

    Older logs do not say which subgraph a count is for, so it is recognised by its total number of nodes.
    """
    counts = [
        count for count in log.replacements if count.delegate == name and count.subgraph in (subgraph.index, None)
    ]
    # The Flex delegate is applied first and replaces nodes, so the totals after it do not match the subgraph.
    if any(count.delegate == _FLEX for count in log.replacements):
        return counts[0] if len(counts) == 1 else None
    fitting = [count for count in counts if count.total in (len(subgraph.nodes), None)]
    if counts and not fitting:
        raise CandidateFailed(
            "unproven", f"the log is of a graph of {counts[0].total} nodes, and this one has {len(subgraph.nodes)}"
        )
    return min(fitting, key=lambda count: count.nodes, default=None)


def coverage_of_nodes(log: Log, graph: Graph, signature: str, nodes: list[int], partitions: int | None) -> Coverage:
    refused = dict(log.refused_ops)
    reasons = {node.index: refused[node.op] for node in graph.subgraph(signature).nodes if node.op in refused}
    return coverage_of(graph, signature, nodes, "measured", partitions=partitions, reasons=reasons)
