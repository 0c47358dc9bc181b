"""`litepick inspect`: every delegate's predicted coverage of one file, as text and as JSON."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from litepick.backends.backend import DEFAULT_API_LEVEL
from litepick.backends.fixes import Fix, Shares, rank_fixes
from litepick.backends.predict import Prediction, missing_kernel_warnings, registry, rules_for
from litepick.core.errors import ConfigError
from litepick.core.model_formats import reject_other_formats
from litepick.core.wording import percent, printable
from litepick.records.coverage import Coverage
from litepick.records.rewrite import Mending
from litepick.tflite.graph import Graph, Node
from litepick.tflite.reader import read_graph

_WIDTH = 110
_MAX_FIXES_SHOWN = 8
_MAX_NODES_SHOWN = 4
_MAX_OPS_SHOWN = 5
_percent = partial(percent, decimals=0)


class Finding(NamedTuple):
    title: str
    coverage: Coverage
    fixes: list[Fix]
    mending: Mending | None  # None if rewriting gains nothing, or was not tried

    def mended(self, fix: Fix) -> list[int]:
        return sorted(fix.indices & self.mending.mended) if self.mending else []


class Inspection(NamedTuple):
    name: str
    graph: Graph
    signature: str | None
    api_level: int
    delegates: dict[str, Finding]

    def as_json(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "signature": self.signature,
            "signatures": list(self.graph.signatures),
            "api_level": self.api_level,
            "delegates": {name: _finding_json(finding) for name, finding in self.delegates.items()},
        }

    def as_text(self) -> str:
        general = missing_kernel_warnings(self.graph)
        findings = list(self.delegates.values())
        blocks = [self._heading(), _table(findings), _after_rewriting(findings)]
        blocks.append([line for warning in general for line in _wrapped(f"Warning: {warning}", "")])
        first_with: dict[tuple[str, ...], str] = {}
        for finding in self.delegates.values():
            details = list(_details(finding, general))
            twin = first_with.setdefault(tuple(line.replace(finding.title, "") for line in details), finding.title)
            blocks.append(details if twin == finding.title or not details else [f"{details[0]}, just as {twin} does"])
        return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)

    def _heading(self) -> list[str]:
        subgraph = self.graph.subgraph(self.signature)
        heading = f"{self.name}: {_count(len(subgraph.counted), 'node')}"
        if subgraph.unpacking:
            heading += f", not counting {len(subgraph.unpacking)} that only unpack weights"
        others = [key for key in self.graph.signatures if key != self.signature]
        if not others:
            return [heading]
        return [heading, f"Signature: {self.signature or 'none'}. Use --signature for {', '.join(others)}."]


def inspect(
    path: Path,
    *,
    api_level: int | None = None,
    signature: str | None = None,
    runtime: str | None = None,
    mend: Callable[[Prediction], Mending | None] = lambda _: None,
) -> Inspection:
    """Under each delegate's default options. With no signature, the first subgraph is counted.

    `runtime` is the Android app's, by default LiteRT 1.4.
    `mend` says what rewriting the graph would gain for a delegate.
    """
    api_level = DEFAULT_API_LEVEL if api_level is None else api_level
    if not 1 <= api_level < 100:
        raise ConfigError(f"{api_level} is not an Android API level. Give one such as 34, which is Android 14.")
    compiled_model = runtime is not None and _is_compiled_model(runtime)
    reject_other_formats(Path(path))
    graph = read_graph(Path(path))
    if signature is None:
        signature = next((key for key, found in graph.signatures.items() if found.subgraph == 0), None)
    predictions = {
        name: Prediction(graph, rules_for(name, None, api_level, compiled_model), signature)
        for name in registry(compiled_model)
    }
    findings = {
        name: Finding(each.rules.title, each.coverage, rank_fixes(each), mend(each))
        for name, each in predictions.items()
    }
    return Inspection(Path(path).name, graph, signature, api_level, findings)


def _is_compiled_model(runtime: str) -> bool:
    # Late, because it brings pydantic, which takes longer to import than `inspect` takes to answer.
    from litepick.config.runtime_names import tflite_version, uses_compiled_model

    try:
        tflite_version(runtime)
    except ValueError as error:
        raise ConfigError(f"--runtime: {error}") from None
    return uses_compiled_model(runtime)


def _finding_json(finding: Finding) -> dict[str, Any]:
    coverage = finding.coverage
    return {
        **vars(coverage),
        "left_on_cpu": [dict(vars(left)) for left in coverage.left_on_cpu],
        "warnings": list(coverage.warnings),
        "rewritten": finding.mending and _mending_json(finding.mending),
        "fixes": [
            {
                "nodes": sorted(fix.indices),
                "ops": sorted({node.op for node in fix.nodes}),
                "reason": fix.reason,
                "remedy": fix.remedy,
                "mended": finding.mended(fix),
                "before": fix.before._asdict(),
                "after": fix.after._asdict() if fix.after else None,
                "with_earlier": fix.with_earlier._asdict() if fix.with_earlier else None,
            }
            for fix in finding.fixes
        ],
    }


def _mending_json(mending: Mending) -> dict[str, Any]:
    keys = ("delegated", "total", "compute_share", "partitions", "expected_to_fail")
    return {key: getattr(mending.coverage, key) for key in keys} | {"rules": [one.rule for one in mending.applied]}


def _after_rewriting(findings: Sequence[Finding]) -> list[str]:
    mended = [one._replace(coverage=one.mending.coverage) for one in findings if one.mending]
    heading = "After litepick has rewritten the graph, as its pipeline and `litepick rewrite --for DELEGATE` do:"
    return [heading, *_table(mended)] if mended else []


def _table(findings: Sequence[Finding]) -> list[str]:
    rows = [("Delegate", "Nodes", "Share", "Compute", "Partitions", "Predicted for")]
    for title, coverage, *_ in findings:
        notes = [coverage.rules or ""]
        notes += ["upper bound"] * coverage.upper_bound + ["EXPECTED TO FAIL"] * coverage.expected_to_fail
        figures = (_percent(coverage.share), _percent(coverage.compute_share or 0), str(coverage.partitions))
        rows.append((title, f"{coverage.delegated} of {coverage.total}", *figures, "; ".join(notes)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:-1]), row[-1]]) for row in rows]


def _details(finding: Finding, general_warnings: list[str]) -> Iterator[str]:
    title, coverage, fixes, _ = finding
    warnings = [warning for warning in coverage.warnings if warning not in general_warnings]
    if coverage.left_on_cpu:
        yield f"{title} leaves {_count(len(coverage.left_on_cpu), 'node')} on the CPU"
    elif warnings:
        yield f"{title} selects every node"
    for warning in warnings:
        yield from _wrapped(f"Warning: {warning}", "  ")
    for place, fix in enumerate(fixes[:_MAX_FIXES_SHOWN], start=1):
        yield from _fix_lines(place, fix, title, len(finding.mended(fix)))
    if len(fixes) > _MAX_FIXES_SHOWN:
        yield f"  And {_count(len(fixes) - _MAX_FIXES_SHOWN, 'smaller cause')}: --json lists them all."
    explained = {index for fix in fixes for index in fix.indices}
    for reason, count in Counter(left.reason for left in coverage.left_on_cpu if left.node not in explained).items():
        yield f"  {_count(count, 'other node')}: {reason}."


def _fix_lines(place: int, fix: Fix, title: str, mended: int) -> Iterator[str]:
    indent = " " * 5
    yield from _wrapped(f"{place}. {_ops(fix.nodes)}: {fix.reason}", "  ")
    shown = fix.nodes if len(fix.nodes) <= _MAX_NODES_SHOWN else fix.nodes[: _MAX_NODES_SHOWN - 1]
    for node in shown:
        yield f"{indent}node {node.index}: {node.layer or 'unnamed'}"
    if len(fix.nodes) > len(shown):
        yield f"{indent}and {len(fix.nodes) - len(shown)} more"
    if fix.after:
        these = "this node" if len(fix.nodes) == 1 else f"these {len(fix.nodes)} nodes"
        yield f"{indent}Replacing {these} {_effect(fix.before, fix.after, title)}."
    if fix.with_earlier and fix.with_earlier != fix.after:
        nodes, compute = map(_percent, fix.with_earlier)
        yield f"{indent}Together with the fixes above: {nodes} (compute: {compute})."
    if mended == len(fix.nodes):
        yield f"{indent}litepick mends this: the model needs no change."
        return
    if mended:
        yield f"{indent}litepick mends {mended} of these, and only the model's author can mend the rest."
    if fix.remedy:
        yield from _wrapped(f"Remedy: {fix.remedy}", indent)


def _effect(before: Shares, after: Shares, title: str) -> str:
    if after == before:
        return "gains nothing alone"
    verb = "lifts" if after.nodes > before.nodes else "moves"
    compute = "much the same" if abs(after.compute - before.compute) < 0.005 else _change(before.compute, after.compute)
    return f"{verb} {title} from {_change(before.nodes, after.nodes)} (compute: {compute})"


def _change(before: float, after: float) -> str:
    if _percent(before) != _percent(after):
        return f"{_percent(before)} to {_percent(after)}"
    return f"{before:.2%} to {after:.2%}"


def _ops(nodes: list[Node]) -> str:
    counts = Counter(node.op for node in nodes)
    shown = [op if count == 1 else f"{count} x {op}" for op, count in counts.most_common(_MAX_OPS_SHOWN)]
    return ", ".join(shown) + (" and others" if len(counts) > _MAX_OPS_SHOWN else "")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=indent, subsequent_indent=indent + "   ", break_on_hyphens=False)
