"""Finds the layers that make an integer model fail the accuracy gate, by building and running real models."""

import itertools
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from litepick.accuracy.gate import Gate
from litepick.config.accuracy import AccuracySettings
from litepick.config.variant import VariantSettings
from litepick.core.layout import EntryPointFolder
from litepick.core.terminal import progress, say
from litepick.records.accuracy import Accuracy
from litepick.records.rows import Row, Rows
from litepick.tflite.compute import share_of, work_per_node
from litepick.tflite.session import Session
from litepick.tflite.state import run_stream
from litepick.variants.quantize.search import Nodes, Search, Trial
from litepick.variants.quantize.sensitivity import estimate_harm
from litepick.variants.quantize.static import StaticQuantizer

# With less, the conversions cost about what the integers save, and a float variant serves better.
MIN_INTEGER_SHARE = 0.25
_RANKING_ROWS = 16
_MARGIN = 0.85  # a model does better on the rows that it was calibrated on than on those that judge it
_ERROR_LIMITS = ("max_error", "max_regression_error")
_TOLERABLE_DISAGREEMENT = 0.05
_WORK_WORTH_THREADS = 10**8
_UNLOADABLE = Accuracy(status="failed", detail="it does not load")


class Mix(NamedTuple):
    kept: Nodes | None  # None when nothing worthwhile passes, or `dynamic` does
    summary: str
    dynamic: Any = None  # the tree of a dynamic-range model that serves instead


def find_mix(quantizer: StaticQuantizer, settings: VariantSettings, gate: Gate, folder: EntryPointFolder) -> Mix:
    with tempfile.TemporaryDirectory() as scratch:
        runner = _TrialRunner(quantizer, settings, gate, folder, Path(scratch))
        plain = runner.judge_on_evaluation(frozenset())
        if plain.status != "failed":
            return Mix(frozenset(), f"{settings.precision} passes the accuracy gate, so no layer is kept in float.")
        if (dynamic := quantizer.dynamic_instead()) and runner.judge_tree(dynamic).status == "passed":
            why = "Plain int8 fails the accuracy gate. Dynamic range passes, and is as fast as a mix could be."
            return Mix(None, why, dynamic)
        say(f"Plain {settings.precision} fails the accuracy gate. Looking for the layers that cause it.")
        runner.record_float_outputs()
        search = Search(runner, runner.costs(), settings.search_trials)
        kept = search.run(runner.estimate_harm())
    if kept is not None:
        floats, total = len(quantizer.nodes - quantizer.all_but(kept)), len(quantizer.nodes)
        return Mix(kept, f"{floats} of {total} nodes are kept in float, found in {search.trials} trials.")
    advice = "Raise search_trials" if search.is_spent else "Try fp16, dynamic or int16, or more calibration samples"
    return Mix(
        None,
        f"In {search.trials} trials, no mix passed the accuracy gate with at least {MIN_INTEGER_SHARE:.0%} "
        f"of the compute in {settings.precision}. {advice}.",
    )


class _TrialRunner:
    def __init__(
        self,
        quantizer: StaticQuantizer,
        settings: VariantSettings,
        gate: Gate,
        folder: EntryPointFolder,
        scratch: Path,
    ) -> None:
        self._quantizer = quantizer
        self._model = quantizer.model
        self._gate = gate
        self._folder = folder
        self._scratch = scratch
        samples = gate.entry_point.samples
        self._state = samples.state if samples.stream else None
        # The first calibration rows cover the classes and the extremes, or are the start of a stream.
        self._trial_rows = Rows(folder.calibration, settings.search_rows)
        self._ranking_rows = Rows(folder.calibration, min(settings.search_rows, _RANKING_ROWS))
        self._inputs = Rows(folder.calibration)
        self._works = work_per_node(self._model.graph, self._model.main)
        self._ticks = progress(itertools.count(), settings.search_trials, "Search trials")

    def costs(self) -> dict[int, float]:
        """A float node's own work, and the conversion of what it writes."""
        nodes = self._model.main.nodes
        return {index: self._works[index] + nodes[index].output.size + 1 for index in sorted(self._quantizer.nodes)}

    def record_float_outputs(self) -> None:
        session = Session(self._folder.model, self._model.signature)
        self._expected = Rows.write(self._scratch / "float", self._outputs(session, self._trial_rows))

    def estimate_harm(self) -> dict[int, float] | None:
        return estimate_harm(self._quantizer, self._ranking_rows, self._scratch)

    def noise_of(self, integer: Nodes) -> float:
        return self._trial(integer, self._ranking_rows).noise

    def try_keeping(self, kept: Nodes) -> Trial:
        return self._trial(self._quantizer.all_but(kept), self._trial_rows)

    def is_worthwhile(self, kept: Nodes) -> bool:
        return share_of(self._works, self._quantizer.all_but(kept)) >= MIN_INTEGER_SHARE

    def passes_gate(self, kept: Nodes) -> bool:
        return self.judge_on_evaluation(kept).status == "passed"

    def judge_on_evaluation(self, kept: Nodes) -> Accuracy:
        return self.judge_tree(self._quantizer.quantize(self._quantizer.all_but(kept)))

    def judge_tree(self, tree: Any) -> Accuracy:
        session = self._load(tree)
        return _UNLOADABLE if session is None else self._gate.judge_model(session)

    def _outputs(self, session: Session, rows: Rows) -> Iterator[Row]:
        return map(session.run, rows) if self._state is None else run_stream(session, rows, self._state)

    def _trial(self, integer: Nodes, rows: Rows) -> Trial:
        next(self._ticks)
        found = _UNLOADABLE
        if session := self._load(self._quantizer.quantize(integer)):
            found = self._trial_gate(len(rows)).judge_outputs(self._outputs(session, rows))
        return Trial(self._noise(found), found.status != "failed")

    def _trial_gate(self, row_count: int) -> Gate:
        """Returns a gate over the first calibration rows, with the float graph's outputs as its reference.

        Its error limits are tighter. It does not use the user's metric, since these rows have no labels.
        """
        limits = self._gate.limits
        tighter = {name: limit * _MARGIN for name in _ERROR_LIMITS if (limit := getattr(limits, name))}
        limits = limits.model_copy(update={**tighter, "metric": None})
        return Gate(self._gate.entry_point, limits, self._inputs, self._expected.subset(range(row_count)))

    def _noise(self, found: Accuracy) -> float:
        if found.non_finite or found is _UNLOADABLE:
            return math.inf
        limits, defaults = self._gate.limits, AccuracySettings()
        # Outputs that are indices, such as an argmax, have an agreement and no error.
        if found.error is None:
            return (1 - (1 if found.agreement is None else found.agreement)) / _TOLERABLE_DISAGREEMENT
        errors = [
            (found.error, limits.max_error or defaults.max_error),
            (found.channel_error, limits.max_channel_error or defaults.max_channel_error),
            (found.score_error, limits.max_score_error or defaults.max_score_error),
            (found.regression_error, limits.max_regression_error or defaults.max_regression_error),
        ]
        return sum((error / limit) ** 2 for error, limit in errors if error and limit)

    def _load(self, tree: Any) -> Session | None:
        """None where XNNPACK refuses a node's scales. That counts as the worst error, so the search finds the node."""
        # A new file each time: an interpreter that is not collected yet still maps the last one.
        path = self._scratch / "trial.tflite"
        path.unlink(missing_ok=True)
        self._model.finish(tree).write(path)
        threads = min(os.cpu_count() or 1, 4) if sum(self._works) > _WORK_WORTH_THREADS else 1
        try:
            return Session(path, self._model.signature, threads=threads)
        except RuntimeError:
            return None
