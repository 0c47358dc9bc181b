"""Reads what the GPU accelerator prints, which is the only reliable evidence of what it ran.

Its `is_fully_accelerated` returns true even when nodes are left on the CPU.
"""

import re
from dataclasses import dataclass

from litepick.records.coverage import Coverage
from litepick.targets.bench import CandidateFailed
from litepick.tflite.graph import Graph
from litepick.tflite.placement import coverage_of

_ADAPTER = re.compile(r"Selected adapter: (?P<name>.*?), arch=.*adapterType=(?P<kind>.*)")
_MAX_ERROR_CHARS = 300
_MAX_DETAIL_CHARS = 600
_KERNEL = re.compile(r"Initializing \w+-based API from|Initialized \w+-based API")
_SPLIT = re.compile(
    r"not supported by GPU delegate:\n(?P<reasons>(?:\w+.*: .*\n)*?)"
    r"(?P<taken>\d{1,9}|No) operations will run on the GPU, and (?:the remaining|all) (?P<left>\d{1,9}) operations"
)
_ERROR = re.compile(r"^(?:ERROR: (?:\[[^\]\n]*\] ?)?|E\d{4} [^\]\n]*\] )(?!Following)(\w.*)", re.MULTILINE)


@dataclass(frozen=True)
class Adapter:
    name: str
    software: bool


def read_adapter(log: str) -> Adapter | None:
    match = _ADAPTER.search(log)
    return Adapter(match["name"], "software" in match["kind"].lower()) if match else None


def first_error(log: str) -> str | None:
    match = _ERROR.search(log)
    return match[1].strip()[:_MAX_ERROR_CHARS] if match else None


def read_coverage(log: str, graph: Graph, signature: str) -> Coverage:
    """Raises `CandidateFailed` unless the log shows that the GPU took nodes of this signature."""
    split = _split_of(log, graph, signature)
    refusals = split["reasons"].splitlines() if split else []
    if split and _on_gpu(split) == 0:
        raise CandidateFailed("refused", f"the GPU took no node: {'; '.join(refusals)}"[:_MAX_DETAIL_CHARS])
    if not _KERNEL.search(log):
        raise CandidateFailed("unproven", "it ran, but the runtime's log shows no GPU kernel")
    by_op = dict(line.split(": ", 1) for line in refusals)
    nodes = graph.subgraph(signature).counted
    taken = [node.index for node in nodes if node.op not in by_op]
    if split is None or _on_gpu(split) == len(taken):
        reasons = {node.index: by_op[node.op] for node in nodes if node.op in by_op}
        return coverage_of(graph, signature, taken, "measured", partitions=1, reasons=reasons)
    # The log names kinds of op, not nodes, and here the kinds do not account for the count.
    return Coverage("measured", min(_on_gpu(split), len(nodes)), len(nodes), 1, warnings=tuple(refusals))


def _split_of(log: str, graph: Graph, signature: str) -> re.Match[str] | None:
    """Returns the log's report of how this signature was split between the GPU and the CPU, if it has one.

    The runtime prints a report for each subgraph that the GPU does not take whole, and only the total number of nodes
    shows which subgraph that is.
    """
    reports = list(_SPLIT.finditer(log))
    totals = [_on_gpu(report) + int(report["left"]) for report in reports]
    reports_begun = max(
        log.count("Following operations"), log.count("will run on the GPU"), log.count("will run on the CPU")
    )
    if reports_begun != len(reports) or not set(totals) <= {len(subgraph.nodes) for subgraph in graph.subgraphs}:
        raise CandidateFailed("unproven", "it ran, but the runtime's account of what the GPU took cannot be read")
    node_count = len(graph.subgraph(signature).nodes)
    return min(
        (report for report, total in zip(reports, totals, strict=True) if total == node_count),
        key=_on_gpu,
        default=None,
    )


def _on_gpu(split: re.Match[str]) -> int:
    return 0 if split["taken"] == "No" else int(split["taken"])
