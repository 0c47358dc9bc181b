"""Decides which files the size budgets need, and makes them. It runs native code, so call it in a `Worker`."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from litepick.accuracy.gate import Gate
from litepick.config.size_budget import SizeBudget
from litepick.core.terminal import progress, say
from litepick.core.wording import file_size
from litepick.records.artifact import Precision
from litepick.records.rows import Rows
from litepick.records.source import EntryPoint
from litepick.tflite.graph import Graph
from litepick.tflite.session import RUNTIME_ERRORS, open_session
from litepick.tflite.state import Runs
from litepick.variants.lengths.running import ShortestFit, lengths_in
from litepick.variants.parents import Skipped
from litepick.variants.quantize.budget.fitter import File, Fitter
from litepick.variants.quantize.budget.found import Found, name_in_budget
from litepick.variants.quantize.budget.weights import WeightArray, calibrated_arrays, dynamic_range_arrays
from litepick.variants.quantize.composition import NOTABLE_WORK_SHARE
from litepick.variants.quantize.finishing import finish_for_shipping
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.planner import Planner
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.request import BuildNotes, QuantizeRequest
from litepick.variants.quantize.scheme import (
    NEWER_DENSE_KERNELS,
    BuiltInScheme,
    DynamicRange,
    Int8,
    IntegerScheme,
)
from litepick.variants.quantize.static import StaticQuantizer

_BISECTIONS = 6
_SMALLEST_BY_KINDS = {(True, False): "smallest", (False, True): "smallest_download", (True, True): "smallest_overall"}


class BudgetSearch:
    def __init__(self, model: FloatModel, request: QuantizeRequest, own: File | None, folder: Path) -> None:
        """The files go into `folder`. No budget is searched for that the variant's `own` file meets."""
        self._model, self._request, self._folder = model, request, folder
        self._own = own
        self._entry_point = request.prepared.source.main_entry_point
        self._calibration = Rows(request.prepared.folder_of(self._entry_point).calibration)
        scheme = request.scheme
        self._dynamic = DynamicRange(
            keep_float=scheme.keep_float if isinstance(scheme, BuiltInScheme) else (),
            dense_per_channel=scheme.dense_per_channel if isinstance(scheme, IntegerScheme) else None,
        )
        self._verdicts: dict[bytes, bool] = {}

    def run(self, budgets: Mapping[str, SizeBudget]) -> list[Found]:
        """`budgets` holds each under the platform that it is for, and the common one under an empty name."""
        found, all_are_met = [], True
        for scope, budget in budgets.items():
            if not (self._own and self._own.fits(budget) and self._passes(self._own)):
                files = self._search(scope, budget)
                found += [
                    self._save(name, file) if isinstance(file, File) else Found(name, file) for name, file in files
                ]
                all_are_met &= any(isinstance(file, File) and self._passes(file) for _, file in files)
        if not all_are_met and self._fitters:
            say("No such file passes the accuracy gate. Searching for the smallest one that does.")
            # Each kind of budget gets one, even a kind that is met, since the user may choose it for every platform.
            for kinds in dict.fromkeys(budget.kinds for budget in budgets.values()):
                for precision, fitter in self._fitters.items():
                    smallest = self._smallest_that_passes(fitter, kinds)
                    if smallest and not self._own_file_is_as_good(smallest):
                        found.append(self._save(f"{precision}_{_SMALLEST_BY_KINDS[kinds]}", smallest))
        return found

    def _search(self, scope: str, budget: SizeBudget) -> list[tuple[str, File | Skipped]]:
        """Returns the name of each kind of file, with the best one that fits or the reason that there is none."""
        if (int8 := self._fitters.get("int8")) and int8.plain.fits(budget):
            return [(name_in_budget("int8", scope), int8.plain)]
        if not self._fitters:
            reason = "The model has no convolution, dense layer or table whose weights could be stored in fewer bits."
            return [(name_in_budget("dynamic", scope), Skipped(reason))]
        say(f"Searching for the most accurate file within {budget}.")
        return [
            (name_in_budget(precision, scope), _within(budget, fitter)) for precision, fitter in self._fitters.items()
        ]

    def _own_file_is_as_good(self, file: File) -> bool:
        own = self._own
        if own is None or len(own.content) > len(file.content) or own.download_bytes > file.download_bytes:
            return False
        return self._passes(own)

    def _smallest_that_passes(self, fitter: Fitter, kinds: tuple[bool, bool]) -> File | None:
        """Bisects between the smallest file and the most accurate one.

        The budget's value plays no part. So if the user raises the budget to this file's size, and the best file of
        that size happens to fail, this one is found again.
        """
        if self._passes(best := fitter.between(0, kinds)):
            return best
        if not self._passes(best := fitter.between(1, kinds)):
            return None
        failing, passing = 0.0, 1.0
        for _ in progress(range(_BISECTIONS), _BISECTIONS, "Trying sizes"):
            middle = (failing + passing) / 2
            if self._passes(file := fitter.between(middle, kinds)):
                best, passing = file, middle
            else:
                failing = middle
        return best

    @cached_property
    def _fitters(self) -> dict[Precision, Fitter]:
        """Dynamic range suits every model. Convolutions are faster in int8, so that is tried too where it passes."""
        model, fitters = self._model, dict[Precision, Fitter]()
        if arrays := dynamic_range_arrays(model.graph, self._planner.dynamic_plan()):
            fitters["dynamic"] = self._fitter(self._dynamic, model.graph, model.graph, arrays)
        if model.composition.convolution_work_share >= NOTABLE_WORK_SHARE and self._request.parent.ranges.exists():
            own = self._request.scheme
            scheme = replace(own, search=None) if isinstance(own, Int8) else Int8(keep_float=self._dynamic.keep_float)
            ranges = Ranges.read(self._request.parent.ranges)
            quantizer = StaticQuantizer(model, ranges, scheme, self._request.runtime, self._calibration)
            if quantizer.nodes:
                quantized = quantizer.quantize(quantizer.nodes)
                arrays = calibrated_arrays(quantizer.float_graph, quantized, quantizer.plan(quantizer.nodes))
                int8 = self._fitter(scheme, quantizer.float_graph, quantized, arrays)
                if self._passes(int8.plain):
                    fitters["int8"] = int8
        return fitters

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self._model, self._dynamic, self._request.runtime)

    def _fitter(self, scheme: IntegerScheme, float_graph: Graph, base: Graph, arrays: list[WeightArray]) -> Fitter:
        return Fitter(
            self._model,
            self._entry_point,
            self._calibration,
            arrays,
            float_graph=float_graph,
            base=base,
            finish=lambda graph: finish_for_shipping(graph, scheme, self._entry_point),
            has_int4_kernels=self._request.runtime >= NEWER_DENSE_KERNELS,
        )

    def _passes(self, file: File) -> bool:
        digest = hashlib.sha256(file.content).digest()
        if digest not in self._verdicts:
            self._verdicts[digest] = self._judge(file)
        return self._verdicts[digest]

    def _judge(self, file: File) -> bool:
        prepared = self._request.prepared
        for entry_point in prepared.source.entry_points:
            gate = Gate.read(prepared, entry_point, self._request.limits)
            try:
                if gate.judge_model(_as_the_loaders_run(file, entry_point), file.precision).status != "passed":
                    return False
            except RUNTIME_ERRORS:
                return False
        return True

    def _save(self, name: str, file: File) -> Found:
        path = self._folder / name
        path.write_bytes(file.content)
        notes = BuildNotes(self._model.layers(self._planner.keep_float), list(file.notes))
        return Found(name, path, file.precision, notes)


def _within(budget: SizeBudget, fitter: Fitter) -> File | Skipped:
    if (file := fitter.fit(budget)).fits(budget):
        return file
    sizes = f"{file_size(len(file.content))}, and {file_size(file.download_bytes)} to download"
    return Skipped(f"The smallest such file that is right on the apps' runtimes takes {sizes}.")


def _as_the_loaders_run(file: File, entry_point: EntryPoint) -> Runs:
    session = open_session(file.content, entry_point.signature)
    if lengths := lengths_in(session, entry_point):
        return ShortestFit(session, entry_point.signature, lengths)
    return session
