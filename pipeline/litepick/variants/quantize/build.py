"""Makes the .tflite files of one variant."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from litepick.config.accuracy import AccuracySettings
from litepick.config.runtime import RuntimeSettings
from litepick.config.size_budget import SizeBudget
from litepick.config.variant import VariantSettings
from litepick.core.errors import LitepickError, ModelError
from litepick.core.layout import ArtifactFolder
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.artifact import Artifact, Precision
from litepick.records.generation import DECODE, PREFILL
from litepick.records.prepared import PreparedSource
from litepick.tflite.cost import estimated_cost
from litepick.tflite.reader import read_graph
from litepick.variants.parents import ACCELERATED, REWRITTEN, Parent, Skipped, record
from litepick.variants.quantize import in_worker
from litepick.variants.quantize.budget.found import Found, name_in_budget
from litepick.variants.quantize.composition import Composition
from litepick.variants.quantize.describe import describe, with_download_size
from litepick.variants.quantize.extras import extra_schemes, gains_from_half_arithmetic
from litepick.variants.quantize.half_arithmetic import write_half_arithmetic_copy
from litepick.variants.quantize.parent_choice import build_from_best_parent
from litepick.variants.quantize.request import BuildNotes, QuantizeRequest
from litepick.variants.quantize.scheme import Float16, Scheme, StaticRange, Unchanged, scheme_of

# NumPy's matrices are small here, and its idle threads would compete with the model's for the processor.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
_SHIPPED_AS_IT_IS = "With fp32 among the variants, it ships as it is, under the name of its own precision."


@dataclass(frozen=True)
class Quantize:
    name: str
    settings: VariantSettings
    runtime: RuntimeSettings
    limits: AccuracySettings = field(default_factory=AccuracySettings)  # for the searches
    # The budgets to search for files within, by platform. The one that is common to all has an empty name.
    size_budgets: Mapping[str, SizeBudget] = field(default_factory=dict)

    def apply_to_graphs(self, prepared: PreparedSource, folder: Path) -> list[Artifact]:
        """Makes the variant's own file in `folder`, and each related file in a folder inside it.

        They are made from the rewritten graph, if there is one. A float variant is also made from the graph that was
        rewritten for the accelerators alone.
        """
        converted = Parent.converted(prepared)
        parent = Parent.rewritten(prepared, REWRITTEN) or converted
        if self.settings.recipe:  # its rules name the converted graph's ops
            # Nor does its file end the search, since it may hold forms that an app's runtime gets wrong.
            return [*self.apply(converted, prepared, folder), *self._within_budgets(None, parent, prepared, folder)]
        artifacts = self._usual_files(parent, prepared, folder)
        parents = filter(None, [parent, Parent.rewritten(prepared, ACCELERATED)])
        made_from = next((other for other in parents if other.name == artifacts[0].parent), converted)
        return [*artifacts, *self._within_budgets(artifacts[0], made_from, prepared, folder)]

    def _usual_files(self, parent: Parent, prepared: PreparedSource, folder: Path) -> list[Artifact]:
        scheme, entry_point = scheme_of(self.settings), prepared.source.main_entry_point

        def build(name: str, scheme: Scheme, folder: Path) -> Artifact:
            build_from = partial(self._build_one, name, scheme, prepared)
            return build_from_best_parent(build_from, parent, prepared, folder, self.runtime.compiled_model)

        own_name = self.name
        if own_name == "fp32" and isinstance(scheme, Unchanged):
            own_name = describe(own_name, parent.model, entry_point).precision or own_name
        artifacts = [build(own_name, scheme, folder)]
        # The extras are forms for NNAPI, 4-bit weights and fp16 arithmetic, none of which suits a decoder.
        wants_extras = self.settings.extras and not prepared.source.generation
        if wants_extras and artifacts[0].status == "built":
            graph = read_graph(parent.model)
            composition = Composition.of(graph, graph.subgraph(entry_point.signature))
            for suffix, extra in extra_schemes(scheme, composition, self.runtime.oldest).items():
                artifacts.append(build(f"{self.name}_{suffix}", extra, folder / suffix))
        if wants_extras and scheme == Float16():
            artifacts += self._with_half_arithmetic(artifacts[0], parent, prepared, folder)
        if isinstance(scheme, Unchanged | Float16) and (accelerated := Parent.rewritten(prepared, ACCELERATED)):
            name = f"{own_name}_{ACCELERATED}"
            artifacts.append(self._build_one(name, scheme, prepared, accelerated, folder / ACCELERATED))
        interface = (*entry_point.inputs, *entry_point.outputs)
        if isinstance(scheme, Unchanged) and any(spec.dtype == "int8" for spec in interface):
            from litepick.variants.quantize.unsigned_interface import uint8_variant

            artifacts.append(uint8_variant(f"{own_name}_uint8", parent, prepared, folder / "uint8"))
        if own_name != self.name:
            artifacts[0] = artifacts[0].model_copy(update={"listed_as": self.name})
            artifacts[0].write(ArtifactFolder(folder).record)
        return artifacts

    def apply(self, parent: Parent, prepared: PreparedSource, folder: Path) -> list[Artifact]:
        """Makes only the variant's own file, from this parent."""
        return [self._build_one(self.name, scheme_of(self.settings), prepared, parent, folder)]

    def _build_one(self, name: str, scheme: Scheme, prepared: PreparedSource, parent: Parent, folder: Path) -> Artifact:
        request = QuantizeRequest(scheme, self.runtime.oldest, parent, prepared, self.limits)
        write = partial(_write_file, request, timeout_s=self.settings.timeout_s)
        make = partial(_make_artifact, name, prepared, folder, write)
        return record(name, "tflite", parent, ArtifactFolder(folder), make)

    def _within_budgets(
        self, own: Artifact | None, parent: Parent, prepared: PreparedSource, folder: Path
    ) -> list[Artifact]:
        """Searches for a file within each size budget that neither the float graph nor the `own` file meets."""
        float_bytes = parent.model.stat().st_size
        budgets = {
            scope: budget for scope, budget in self.size_budgets.items() if not budget.admits(float_bytes, float_bytes)
        }
        if not budgets:
            return []
        request = QuantizeRequest(scheme_of(self.settings), self.runtime.oldest, parent, prepared, self.limits)
        own_file = (folder / own.file, own.precision) if own and own.file else None
        with tempfile.TemporaryDirectory() as scratch:
            try:
                _require_searchable(request)
                with _quantizer(self.settings.timeout_s) as worker:
                    found = worker.call(in_worker.search_within, request, budgets, own_file, Path(scratch))
            except LitepickError as error:
                missed = (scope for scope, budget in budgets.items() if not (own and _is_within(own, budget)))
                found = [Found(name_in_budget("dynamic", scope), error) for scope in missed]
            return [_record_found(file, parent, prepared, folder / file.name) for file in found]

    def _with_half_arithmetic(
        self, own: Artifact, parent: Parent, prepared: PreparedSource, folder: Path
    ) -> list[Artifact]:
        """Makes the copy of the float16 file that computes in fp16, unless the model would not gain from it."""
        # If the source's weights are float16 already, the variant has no file of its own.
        file = folder / own.file if own.file else parent.model
        if not gains_from_half_arithmetic(describe(own.name, file, prepared.source.main_entry_point)):
            return []
        name, folder = f"{self.name}_arithmetic", folder / "arithmetic"
        make = partial(_make_artifact, name, prepared, folder, partial(write_half_arithmetic_copy, file))
        made_from = parent if own.parent == parent.name else Parent.converted(prepared)
        return [record(name, "tflite", made_from, ArtifactFolder(folder), make)]


def _make_artifact(
    name: str,
    prepared: PreparedSource,
    folder: Path,
    write: Callable[[Path], BuildNotes],
    precision: Precision | None = None,
) -> Artifact:
    source = prepared.source
    file = folder / f"{source.name}_{name}.tflite"
    folder.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    try:
        notes = write(file)
        fields = {**asdict(notes), "relative_cost": _relative_cost(file, prepared)}
        artifact = describe(name, file, source.main_entry_point, source.later_signatures)
        return with_download_size(
            artifact.model_copy(update={"precision": precision or artifact.precision, **fields}), file
        )
    except BaseException:
        file.unlink(missing_ok=True)
        raise


def _record_found(found: Found, parent: Parent, prepared: PreparedSource, folder: Path) -> Artifact:
    def write(path: Path) -> BuildNotes:
        if isinstance(found.outcome, LitepickError):
            raise found.outcome
        shutil.move(found.outcome, path)
        return found.notes

    make, files = partial(_make_artifact, found.name, prepared, folder, write, found.precision), ArtifactFolder(folder)
    artifact = record(found.name, "tflite", parent, files, make).model_copy(update={"for_size_budget": True})
    artifact.write(files.record)
    return artifact


def _is_within(artifact: Artifact, budget: SizeBudget) -> bool:
    return artifact.bytes is not None and budget.admits(artifact.bytes, artifact.download_bytes or artifact.bytes)


def _require_searchable(request: QuantizeRequest) -> None:
    source = request.prepared.source
    if source.quantized:
        raise Skipped("The source is quantized already, so it is not quantized again. Start from the float model.")
    if source.generation:
        raise Skipped("It cannot measure what each layer's rounding costs in a model that writes text.")
    replace(request, parent=Parent.converted(request.prepared)).require_ranges()


def _relative_cost(file: Path, prepared: PreparedSource) -> float:
    source = prepared.source
    calls = {entry.signature: source.calls_per_use(entry.signature) for entry in source.entry_points}
    cost, converted = (
        sum(count * estimated_cost(graph, graph.subgraph(signature)) for signature, count in calls.items())
        for graph in map(read_graph, (file, prepared.folder.model))
    )
    return round(max(cost, 1) / max(converted, 1), 3)


def _write_file(request: QuantizeRequest, path: Path, timeout_s: float) -> BuildNotes:
    scheme, source = request.scheme, request.prepared.source
    if isinstance(scheme, Unchanged):
        return _write_unchanged(request, path)
    if source.quantized:
        raise Skipped(f"The source is quantized already, so it is not quantized again. {_SHIPPED_AS_IT_IS}")
    if isinstance(scheme, Float16) and describe("", request.parent.model, source.main_entry_point).precision == "fp16":
        raise Skipped(f"The source's weights are float16 already. {_SHIPPED_AS_IT_IS}")
    if source.generation and scheme.has_integer_interface:
        raise Skipped("A generator's entry points pass floats to each other, so they cannot have `integer_io`.")
    if isinstance(scheme, StaticRange) and not (source.generation and scheme.search):
        if source.generation and source.main_entry_point.signature == PREFILL:
            raise Skipped(f"{PREFILL} shares its weights with {DECODE}, which gains nothing from integer activations.")
        request.require_ranges()
    with _quantizer(timeout_s) as worker:
        return worker.call(in_worker.quantize, request, path)


@contextmanager
def _quantizer(timeout_s: float) -> Iterator[Worker]:
    # A worker that is killed cannot delete its temporary files, so it keeps them in a folder that is deleted here.
    with tempfile.TemporaryDirectory() as scratch, Worker(timeout_s, {**_ONE_THREAD, "TMPDIR": scratch}) as worker:
        try:
            yield worker
        except WorkerFailed as error:
            advice = " Raise the variant's timeout_s." if error.outcome == "timed_out" else ""
            raise ModelError(f"The quantizer {error.outcome.replace('_', ' ')}: {error}.{advice}") from error


def _write_unchanged(request: QuantizeRequest, path: Path) -> BuildNotes:
    entry_point = request.prepared.source.main_entry_point
    if not entry_point.lengths:
        shutil.copyfile(request.parent.model, path)
        return BuildNotes()
    from litepick.tflite.writer import save_graph
    from litepick.variants.quantize.finishing import finish_for_shipping

    graph = read_graph(request.parent.model)
    notes = finish_for_shipping(graph, request.scheme, entry_point)
    save_graph(graph, path)
    return BuildNotes(notes=notes)
