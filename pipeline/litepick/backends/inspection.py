"""Implements `litepick inspect`, which shows every delegate's predicted coverage of one file as text or JSON."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from litepick.backends.backend import DEFAULT_API_LEVEL
from litepick.backends.estimates import Estimates, as_table, estimate_latency
from litepick.backends.fixes import Fix, Shares, rank_fixes
from litepick.backends.predict import Prediction, missing_kernel_warnings, registry, rules_for
from litepick.config.runtime_names import tflite_version, uses_compiled_model
from litepick.core.errors import ConfigError
from litepick.core.model_formats import reject_other_formats
from litepick.core.wording import percent, printable
from litepick.records.coverage import Coverage
from litepick.records.rewrite import Mending
from litepick.tflite.graph import Graph, Node
from litepick.tflite.reader import read_graph

_LINE_WIDTH = 110
_MAX_FIXES_SHOWN = 8
_MAX_NODES_SHOWN = 4
_MAX_OPS_SHOWN = 5
_MIN_COMPUTE_CHANGE_SHOWN = 0.005  # a smaller change in the share of compute is reported as "much the same"
_percent = partial(percent, decimals=0)


class Finding(NamedTuple):
    """What `inspect` found for one delegate."""

    title: str
    coverage: Coverage
    fixes: list[Fix]
    mending: Mending | None  # None if rewriting gains nothing, or was not tried

    def mended(self, fix: Fix) -> list[int]:
        """Returns the indices of the fix's nodes that litepick's own rewrites take off the CPU."""
        return sorted(fix.indices & self.mending.mended) if self.mending else []


class Inspection(NamedTuple):
    name: str
    graph: Graph
    signature: str | None
    api_level: int
    delegates: dict[str, Finding]
    estimates: Estimates

    def as_json(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "signature": self.signature,
            "signatures": list(self.graph.signatures),
            "api_level": self.api_level,
            "delegates": {name: _finding_json(finding) for name, finding in self.delegates.items()},
            "estimates": [dict(vars(estimate)) for estimate in self.estimates.entries],
            "no_estimates_because": self.estimates.why_none,
        }

    def as_text(self) -> str:
        general_warnings = missing_kernel_warnings(self.graph)
        findings = list(self.delegates.values())
        blocks = [self._heading(), _table(findings), _after_rewriting(findings), _estimate_lines(self.estimates)]
        blocks.append([line for warning in general_warnings for line in _wrapped(f"Warning: {warning}", "")])
        # When two delegates have the same details, the second gets a single line that refers to the first.
        first_title_by_details: dict[tuple[str, ...], str] = {}
        for finding in findings:
            details = list(_details(finding, general_warnings))
            without_title = tuple(line.replace(finding.title, "") for line in details)
            first_title = first_title_by_details.setdefault(without_title, finding.title)
            if details and first_title != finding.title:
                details = [f"{details[0]}, just as {first_title} does"]
            blocks.append(details)
        return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)

    def _heading(self) -> list[str]:
        subgraph = self.graph.subgraph(self.signature)
        heading = f"{self.name}: {_with_noun(len(subgraph.counted), 'node')}"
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
    """Predicts every delegate's coverage of the file, with the delegate's default options.

    If no signature is given, the first subgraph is counted. `runtime` names the Android app's runtime, which is LiteRT
    1.4 by default. `mend` is called with each prediction, and returns what rewriting the graph would gain.
    """
    api_level = DEFAULT_API_LEVEL if api_level is None else api_level
    if not 1 <= api_level < 100:
        raise ConfigError(f"{api_level} is not an Android API level. Give one such as 34, which is Android 14.")
    compiled_model = runtime is not None and _is_compiled_model(runtime)
    reject_other_formats(Path(path))
    graph = read_graph(Path(path))
    if signature is None:
        signature = next((key for key, entry in graph.signatures.items() if entry.subgraph == 0), None)
    predictions = {
        name: Prediction(graph, rules_for(name, None, api_level, compiled_model), signature)
        for name in registry(compiled_model)
    }
    findings = {
        name: Finding(prediction.rules.title, prediction.coverage, rank_fixes(prediction), mend(prediction))
        for name, prediction in predictions.items()
    }
    estimates = estimate_latency(graph, signature, {name: finding.coverage for name, finding in findings.items()})
    return Inspection(Path(path).name, graph, signature, api_level, findings, estimates)


def _is_compiled_model(runtime: str) -> bool:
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
    return {key: getattr(mending.coverage, key) for key in keys} | {
        "rules": [applied.rule for applied in mending.applied]
    }


def _after_rewriting(findings: Sequence[Finding]) -> list[str]:
    mended = [finding._replace(coverage=finding.mending.coverage) for finding in findings if finding.mending]
    heading = "After litepick has rewritten the graph, as its pipeline and `litepick rewrite --for DELEGATE` do:"
    return [heading, *_table(mended)] if mended else []


def _estimate_lines(estimates: Estimates) -> list[str]:
    if estimates.why_none:
        return _wrapped(f"There is no estimate of its latency on phones, because {estimates.why_none}.", "")
    rows = as_table(estimates.entries)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading = "Milliseconds on six phones, with the likely range. These are estimates from other networks' timings:"
    return [heading, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]


def _table(findings: Sequence[Finding]) -> list[str]:
    rows = [("Delegate", "Nodes", "Share", "Compute", "Partitions", "Predicted for")]
    for title, coverage, *_ in findings:
        notes = [coverage.rules or ""]
        if coverage.upper_bound:
            notes.append("upper bound")
        if coverage.expected_to_fail:
            notes.append("EXPECTED TO FAIL")
        figures = (_percent(coverage.share), _percent(coverage.compute_share or 0), str(coverage.partitions))
        rows.append((title, f"{coverage.delegated} of {coverage.total}", *figures, "; ".join(notes)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for title, *cells, note in rows:
        right_aligned = map(str.rjust, cells, widths[1:-1])
        lines.append("  ".join([title.ljust(widths[0]), *right_aligned, note]))
    return lines


def _details(finding: Finding, general_warnings: list[str]) -> Iterator[str]:
    title, coverage, fixes, _ = finding
    warnings = [warning for warning in coverage.warnings if warning not in general_warnings]
    if coverage.left_on_cpu:
        yield f"{title} leaves {_with_noun(len(coverage.left_on_cpu), 'node')} on the CPU"
    elif warnings:
        yield f"{title} selects every node"
    for warning in warnings:
        yield from _wrapped(f"Warning: {warning}", "  ")
    for number, fix in enumerate(fixes[:_MAX_FIXES_SHOWN], start=1):
        yield from _fix_lines(number, fix, title, len(finding.mended(fix)))
    if len(fixes) > _MAX_FIXES_SHOWN:
        yield f"  And {_with_noun(len(fixes) - _MAX_FIXES_SHOWN, 'smaller cause')}: --json lists them all."
    explained = {index for fix in fixes for index in fix.indices}
    for reason, count in Counter(left.reason for left in coverage.left_on_cpu if left.node not in explained).items():
        yield f"  {_with_noun(count, 'other node')}: {reason}."


def _fix_lines(number: int, fix: Fix, title: str, mended_count: int) -> Iterator[str]:
    indent = " " * 5
    yield from _wrapped(f"{number}. {_op_summary(fix.nodes)}: {fix.reason}", "  ")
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
    if mended_count == len(fix.nodes):
        yield f"{indent}litepick mends this: the model needs no change."
        return
    if mended_count:
        yield f"{indent}litepick mends {mended_count} of these, and only the model's author can mend the rest."
    if fix.remedy:
        yield from _wrapped(f"Remedy: {fix.remedy}", indent)


def _effect(before: Shares, after: Shares, title: str) -> str:
    if after == before:
        return "gains nothing alone"
    verb = "lifts" if after.nodes > before.nodes else "moves"
    compute = (
        "much the same"
        if abs(after.compute - before.compute) < _MIN_COMPUTE_CHANGE_SHOWN
        else _change(before.compute, after.compute)
    )
    return f"{verb} {title} from {_change(before.nodes, after.nodes)} (compute: {compute})"


def _change(before: float, after: float) -> str:
    """Describes a change between two shares, with decimals only where whole percentages would look the same."""
    if _percent(before) != _percent(after):
        return f"{_percent(before)} to {_percent(after)}"
    return f"{before:.2%} to {after:.2%}"


def _op_summary(nodes: list[Node]) -> str:
    counts = Counter(node.op for node in nodes)
    shown = [op if count == 1 else f"{count} x {op}" for op, count in counts.most_common(_MAX_OPS_SHOWN)]
    return ", ".join(shown) + (" and others" if len(counts) > _MAX_OPS_SHOWN else "")


def _with_noun(number: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 node" or "3 nodes"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(
        text, _LINE_WIDTH, initial_indent=indent, subsequent_indent=indent + "   ", break_on_hyphens=False
    )
