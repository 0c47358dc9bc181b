"""`litepick rewrite`, which rewrites one file and checks the result. It needs no project."""

import dataclasses
import shutil
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from litepick.backends import DEFAULT_CPU
from litepick.backends.predict import Prediction, predict, registry, rules_for
from litepick.backends.rules import Rules
from litepick.config.runtime import RuntimeSettings
from litepick.config.runtime_names import tflite_version, uses_compiled_model
from litepick.core.errors import ConfigError, ModelError
from litepick.core.model_formats import reject_other_formats
from litepick.core.wording import listed, percent, printable
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.coverage import Coverage
from litepick.records.rewrite import AppliedRule
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.releases import Release
from litepick.tflite.writer import save_graph
from litepick.variants.rewrite.equivalence import CannotRun, find_difference
from litepick.variants.rewrite.explanation import UncuredNode, uncured_nodes
from litepick.variants.rewrite.losses import usable
from litepick.variants.rewrite.merging import graph_for_prediction
from litepick.variants.rewrite.model import rewrite_model, rewrite_subgraphs

_TIME_LIMIT_S = 600
_MIN_SHARE_WORTH_A_HINT = 0.1  # the gain from `--allow-slower-cpu` at which the user is told about it
_MAX_EXPLANATIONS = 10  # for each delegate, in the text


class Outcome(NamedTuple):
    source: Path
    output: Path
    applied: tuple[AppliedRule, ...]
    coverage: dict[str, tuple[Coverage, Coverage]]  # by delegate, before and after
    warnings: list[str]
    uncured: dict[str, list[UncuredNode]]  # by delegate
    named_delegates: Sequence[str]  # those given with `--for`; the text explains only their uncured nodes

    def as_json(self) -> dict[str, Any]:
        return {
            "model": str(self.source),
            "output": str(self.output),
            "changed": bool(self.applied),
            "rewrites": [dataclasses.asdict(rule) for rule in self.applied],
            "delegates": {
                name: {
                    "before": _figures(before),
                    "after": _figures(after),
                    "uncured": [node._asdict() for node in self.uncured[name]],
                }
                for name, (before, after) in self.coverage.items()
            },
            "warnings": self.warnings,
        }

    def as_text(self) -> str:
        if self.applied:
            lines = [f"Wrote {self.output}. It gives the answers of {self.source}, within rounding.", ""]
            lines += [f"  {rule.count:>4} x {rule.rule}" for rule in self.applied]
        else:
            lines = [f"Nothing was rewritten, so {self.output} is a copy of {self.source}."]
        lines += ["", "Predicted coverage:"]
        for name, (before, after) in self.coverage.items():
            old, new = _summary(before), _summary(after)
            change = old if old == new else f"{old} -> {new}"
            lines.append(f"  {registry()[name].title:<8} {change}")
        for name in self.named_delegates:
            lines += _explanation(registry()[name].title, self.uncured[name])
        return "\n".join(map(printable, lines + [f"Warning: {warning}" for warning in self.warnings]))


def rewrite_file(
    source: Path, output: Path, delegates: Sequence[str] = (), runtime: str | None = None, *, spare_cpu: bool = True
) -> Outcome:
    """Rewrites a .tflite for `delegates`, or by default for all the delegates that have rules.

    `output` is either written whole or left as it was.
    """
    compiled_model = uses_compiled_model(runtime)
    names = list(dict.fromkeys(name.lower() for name in delegates)) or list(registry(compiled_model))
    rules = {name: rules_for(name, compiled_model=compiled_model) for name in (*names, DEFAULT_CPU)}
    try:
        release = tflite_version(runtime) if runtime else RuntimeSettings().oldest
    except ValueError as error:
        raise ConfigError(f"--runtime: {error}") from None
    reject_other_formats(source)
    graph = read_graph(source)
    if output.is_dir() or (output.exists() and output.samefile(source)):
        problem = "a folder" if output.is_dir() else "the model itself"
        raise ConfigError(f"The output {output} is {problem}. Give the name of a new .tflite file.")

    usable_delegates = usable({name: predict(graph, name, compiled_model=compiled_model) for name in names})
    rewritten = rewrite_model(
        source,
        {name: {} for name in names},
        release,
        protected={name: {} for name in usable_delegates},
        spare_cpu=spare_cpu,
        compiled_model=compiled_model,
    )
    applied, warnings = rewritten.applied if rewritten else (), _open_shape_warnings(graph)
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".litepick-") as scratch:
        candidate = Path(scratch, "rewritten.tflite")
        if rewritten:
            save_graph(rewritten.graph, candidate)
            if reason := _why_unchecked(source, candidate):
                applied = ()
                warnings.append(f"The rewrites were left out, as {source} does not run here to check them: {reason}")
        if not applied:
            shutil.copyfile(source, candidate)
        result = read_graph(candidate)
        shown = [name for name in registry() if name in rules]
        predicted = partial(predict, compiled_model=compiled_model)
        coverage = {name: (predicted(graph, name), predicted(result, name)) for name in shown}
        uncured = {name: uncured_nodes(result, rules[name], release) for name in shown}
        candidate.replace(output)
    if spare_cpu and delegates and (not rewritten or applied):
        warnings += _slower_cpu_hint(graph, rules[names[0]], coverage[names[0]][1], release)
    return Outcome(source, output, applied, coverage, warnings, uncured, names if delegates else ())


def _why_unchecked(source: Path, candidate: Path) -> str | None:
    """Returns why the two files could not be compared, or None if they agree. Raises `ModelError` if they differ."""
    with Worker(_TIME_LIMIT_S) as worker:
        try:
            difference = worker.call(find_difference, source, candidate)
        except CannotRun as error:
            return str(error)
        except WorkerFailed as failure:
            # The runtime crashed. That is the rewrite's fault only if the original runs by itself.
            difference = str(failure)
            try:
                worker.call(find_difference, source, source)
            except (CannotRun, WorkerFailed) as error:
                return str(error)
    if difference:
        raise ModelError(
            f"Rewriting {source} changed its answers ({difference}), so nothing was written. "
            "Ship the original, and report this as a fault of litepick's."
        )
    return None


def _slower_cpu_hint(graph: Graph, rules: Rules, reached: Coverage, runtime: Release) -> list[str]:
    """Returns a hint if the delegate could take clearly more of a graph that is slower on the CPU."""
    if not reached.left_on_cpu:
        return []
    rewrites = rewrite_subgraphs(graph, graph.subgraphs, [rules], runtime, spare_cpu=False)
    possible = Prediction(graph_for_prediction(graph, rewrites), rules, None).coverage
    if possible.share < reached.share + _MIN_SHARE_WORTH_A_HINT:
        return []
    return [f"With --allow-slower-cpu, {rules.title} would take {_summary(possible)}."]


def _explanation(title: str, nodes: Sequence[UncuredNode]) -> list[str]:
    """Returns lines that say why each kind of node stays refused. Nodes with the same reasons share an entry."""
    groups: dict[object, list[UncuredNode]] = {}
    for node in nodes:
        groups.setdefault((node.op, node.refusal, *node.rules.items()), []).append(node)
    lines = ["", f"{title} still refuses:"] if groups else []
    for group in list(groups.values())[:_MAX_EXPLANATIONS]:
        first = group[0]
        lines.append(f"  {first.op} at {listed(node.layer for node in group)}: {first.refusal}")
        lines += [f"    {rule}: {reason}" for rule, reason in first.rules.items()] or ["    No rule replaces this op."]
    if len(groups) > _MAX_EXPLANATIONS:
        lines.append(f"  There are {len(groups) - _MAX_EXPLANATIONS} more kinds. --json lists them all.")
    return lines


def _open_shape_warnings(graph: Graph) -> list[str]:
    names = [repr(tensor.name) for tensor in graph.subgraph().inputs if -1 in tensor.shape_signature[1:]]
    advice = "Nodes that depend on them stay as they are. Convert the model with those sizes fixed to gain more."
    return [f"The input {' and '.join(names)} has open dimensions other than the batch. {advice}"] if names else []


def _figures(coverage: Coverage) -> dict[str, Any]:
    keys = ("delegated", "total", "share", "compute_share", "partitions", "expected_to_fail")
    return {key: getattr(coverage, key) for key in keys}


def _summary(coverage: Coverage) -> str:
    compute = percent(coverage.compute_share or 0, 0)
    partitions = f"{coverage.partitions} partition{'s' * (coverage.partitions != 1)}"
    failing = ", expected to fail" * coverage.expected_to_fail
    return f"{coverage.delegated} of {coverage.total} nodes ({compute} of compute, {partitions}{failing})"
