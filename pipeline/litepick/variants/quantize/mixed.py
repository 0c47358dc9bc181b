"""Finds the layers that make an integer model fail the accuracy gate, by building and running real models."""

import itertools
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from litepick.accuracy.gate import Gate
from litepick.config.accuracy import AccuracySettings
from litepick.core.layout import EntryPointFolder
from litepick.core.terminal import progress, say
from litepick.records.accuracy import Accuracy
from litepick.records.rows import Row, Rows
from litepick.tflite.compute import share_of, work_per_node
from litepick.tflite.graph import Graph
from litepick.tflite.session import SEVERAL_THREADS, Session
from litepick.tflite.state import run_stream
from litepick.variants.quantize.apply_plan import apply_plan
from litepick.variants.quantize.float_model import finish
from litepick.variants.quantize.plan import Plan
from litepick.variants.quantize.scheme import SearchBudget
from litepick.variants.quantize.search import Nodes, Search, Trial
from litepick.variants.quantize.sensitivity import estimate_sensitivity
from litepick.variants.quantize.static import StaticQuantizer

# With less of the compute in integers, the conversions cost about what the integers save, so a float variant is better.
MIN_INTEGER_SHARE = 0.25
_MAX_RANKING_ROWS = 16
# A model does better on the rows that it was calibrated on than on those that judge it, so trials have tighter limits.
_TRIAL_LIMIT_FACTOR = 0.85
_ERROR_LIMITS = ("max_error", "max_regression_error")
_TOLERABLE_DISAGREEMENT = 0.05
_MIN_WORK_FOR_THREADS = 10**8
_UNLOADABLE = Accuracy(status="failed", detail="it does not load")


class Mix(NamedTuple):
    kept: Nodes | None  # the nodes to keep in float; None if no worthwhile mix passes, or if there is a `dynamic_plan`
    summary: str
    dynamic_plan: Plan | None = None  # to build in place of a mix


def find_mix(quantizer: StaticQuantizer, budget: SearchBudget, gate: Gate, folder: EntryPointFolder) -> Mix:
    precision = f"int{quantizer.scheme.activation_bits}"
    with tempfile.TemporaryDirectory() as scratch:
        runner = _TrialRunner(quantizer, budget, gate, folder)
        if runner.judge_on_evaluation(frozenset()).status != "failed":
            return Mix(frozenset(), f"{precision} passes the accuracy gate, so no layer is kept in float.")
        plan = quantizer.equally_fast_dynamic_plan()
        if plan and runner.judge_graph(apply_plan(quantizer.model.graph, plan)).status == "passed":
            summary = "Plain int8 fails the accuracy gate. Dynamic range passes, and is as fast as a mix could be."
            return Mix(None, summary, plan)
        say(f"Plain {precision} fails the accuracy gate. Looking for the layers that cause it.")
        runner.record_float_outputs(Path(scratch, "float"))
        search = Search(runner, runner.costs(), budget.trials)
        kept = search.run(runner.estimate_sensitivity())
    if kept is not None:
        floats, total = len(quantizer.nodes - quantizer.all_but(kept)), len(quantizer.nodes)
        return Mix(kept, f"{floats} of {total} nodes are kept in float, found in {search.trials} trials.")
    advice = "Try fp16, dynamic or int16, or more calibration samples"
    if search.is_out_of_trials:
        advice = "Raise search_trials"
    return Mix(
        None,
        f"In {search.trials} trials, no mix passed the accuracy gate with at least {MIN_INTEGER_SHARE:.0%} "
        f"of the compute in {precision}. {advice}.",
    )


class _TrialRunner:
    def __init__(self, quantizer: StaticQuantizer, budget: SearchBudget, gate: Gate, folder: EntryPointFolder) -> None:
        self._quantizer = quantizer
        self._model = quantizer.model
        self._gate = gate
        self._folder = folder
        samples = gate.entry_point.samples
        self._state = samples.state if samples.stream else None
        # The first calibration rows cover the classes and the extremes, or are the start of a stream.
        self._trial_rows = Rows(folder.calibration, budget.rows)
        self._ranking_rows = Rows(folder.calibration, min(budget.rows, _MAX_RANKING_ROWS))
        self._inputs = Rows(folder.calibration)
        self._works = work_per_node(self._model.graph, self._model.main)
        self._progress = progress(itertools.count(), budget.trials, "Search trials")

    def costs(self) -> dict[int, float]:
        """Returns what it costs to keep each node in float: its own work, and the conversion of its output."""
        nodes = self._model.main.nodes
        return {index: self._works[index] + nodes[index].output.size + 1 for index in sorted(self._quantizer.nodes)}

    def record_float_outputs(self, folder: Path) -> None:
        session = Session(self._folder.model, self._model.signature)
        self._expected = Rows.write(folder, self._outputs(session, self._trial_rows))

    def estimate_sensitivity(self) -> dict[int, float] | None:
        return estimate_sensitivity(self._quantizer, self._ranking_rows)

    def noise_of(self, integer: Nodes) -> float:
        return self._trial(self._quantizer.with_sharers(integer), self._ranking_rows).noise

    def try_keeping(self, kept: Nodes) -> Trial:
        return self._trial(self._quantizer.all_but(kept), self._trial_rows)

    def is_worthwhile(self, kept: Nodes) -> bool:
        return share_of(self._works, self._quantizer.all_but(kept)) >= MIN_INTEGER_SHARE

    def passes_gate(self, kept: Nodes) -> bool:
        return self.judge_on_evaluation(kept).status == "passed"

    def judge_on_evaluation(self, kept: Nodes) -> Accuracy:
        return self.judge_graph(self._quantizer.quantize(self._quantizer.all_but(kept)))

    def judge_graph(self, graph: Graph) -> Accuracy:
        session = self._load(graph)
        return _UNLOADABLE if session is None else self._gate.judge_model(session)

    def _outputs(self, session: Session, rows: Rows) -> Iterator[Row]:
        return map(session.run, rows) if self._state is None else run_stream(session, rows, self._state)

    def _trial(self, integer: Nodes, rows: Rows) -> Trial:
        next(self._progress)
        accuracy = _UNLOADABLE
        if session := self._load(self._quantizer.quantize(integer)):
            accuracy = self._trial_gate(len(rows)).judge_outputs(self._outputs(session, rows))
        return Trial(self._noise(accuracy), accuracy.status != "failed")

    def _trial_gate(self, row_count: int) -> Gate:
        """Returns a gate over the first calibration rows, with the float graph's outputs as its reference.

        Its error limits are tighter. It does not use the user's metric, since these rows have no labels.
        """
        limits = self._gate.limits
        tighter = {name: limit * _TRIAL_LIMIT_FACTOR for name in _ERROR_LIMITS if (limit := getattr(limits, name))}
        limits = limits.model_copy(update={**tighter, "metric": None})
        return Gate(self._gate.entry_point, limits, self._inputs, self._expected.subset(range(row_count)))

    def _noise(self, accuracy: Accuracy) -> float:
        if accuracy.non_finite or accuracy is _UNLOADABLE:
            return math.inf
        limits, defaults = self._gate.limits, AccuracySettings()
        # Outputs that are indices, such as an argmax, have an agreement and no error.
        if accuracy.error is None:
            disagreement = 0 if accuracy.agreement is None else 1 - accuracy.agreement
            return disagreement / _TOLERABLE_DISAGREEMENT
        errors = [
            (accuracy.error, limits.max_error or defaults.max_error),
            (accuracy.channel_error, limits.max_channel_error or defaults.max_channel_error),
            (accuracy.score_error, limits.max_score_error or defaults.max_score_error),
            (accuracy.regression_error, limits.max_regression_error or defaults.max_regression_error),
        ]
        if accuracy.map_against_source is not None:
            min_map = limits.min_map_against_source or defaults.min_map_against_source or 0
            errors.append((1 - accuracy.map_against_source, 1 - min_map))
        return sum((error / limit) ** 2 for error, limit in errors if error and limit)

    def _load(self, graph: Graph) -> Session | None:
        """Returns None if XNNPACK refuses a node's scales.

        That counts as the worst possible error, so the search finds the node and keeps it in float.
        """
        threads = SEVERAL_THREADS if sum(self._works) > _MIN_WORK_FOR_THREADS else 1
        try:
            return Session(finish(graph), self._model.signature, threads=threads)
        except RuntimeError:
            return None
