"""Makes one .tflite variant."""

import shutil
import tempfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from litepick.config.accuracy import AccuracySettings
from litepick.config.runtime import RuntimeSettings
from litepick.config.variant import VariantSettings
from litepick.core.errors import ModelError
from litepick.core.layout import ArtifactFolder
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.artifact import Artifact
from litepick.records.prepared import PreparedSource
from litepick.tflite.cost import estimated_cost
from litepick.tflite.reader import read_graph
from litepick.variants.parents import ACCELERATED, REWRITTEN, Parent, Skipped, record
from litepick.variants.quantize.describe import describe
from litepick.variants.quantize.extras import Makeup
from litepick.variants.quantize.job import Job, Remarks
from litepick.variants.quantize.parent_choice import apply_without_loss

# NumPy's matrices are small here, and its idle threads would spin against the model's.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Quantize:
    name: str
    settings: VariantSettings
    runtime: RuntimeSettings
    limits: AccuracySettings = field(default_factory=AccuracySettings)  # for the search for layers to keep in float

    def apply_to_graphs(self, prepared: PreparedSource, folder: Path) -> list[Artifact]:
        """Starts from the rewritten graph, if there is one. A float variant is also made for the accelerators' own.

        Each further file has a folder inside `folder`.
        """
        converted, entry_point = Parent.converted(prepared), prepared.source.main_entry_point
        if self.settings.recipe:  # its rules name the converted graph's ops
            return self.apply(converted, prepared, folder)
        parent = Parent.rewritten(prepared, REWRITTEN) or converted
        artifacts = apply_without_loss(self.apply, parent, prepared, folder, self.runtime.compiled_model)
        if artifacts[0].status == "built":
            graph = read_graph(parent.model)
            makeup = Makeup.of(graph, graph.subgraph(entry_point.signature))
            for suffix, settings in makeup.extras(self.settings, self.runtime.oldest).items():
                extra = replace(self, name=f"{self.name}_{suffix}", settings=settings)
                artifacts += apply_without_loss(
                    extra.apply, parent, prepared, folder / suffix, self.runtime.compiled_model
                )
        if self.settings.precision in (None, "fp32", "fp16") and (slower := Parent.rewritten(prepared, ACCELERATED)):
            artifacts += replace(self, name=f"{self.name}_{ACCELERATED}").apply(slower, prepared, folder / ACCELERATED)
        ends = (*entry_point.inputs, *entry_point.outputs)
        if self.settings.precision in (None, "fp32") and any(spec.dtype == "int8" for spec in ends):
            from litepick.variants.quantize.unsigned_interface import uint8_twin

            artifacts.append(uint8_twin(f"{self.name}_uint8", parent, prepared, folder / "uint8"))
        return artifacts

    def apply(self, parent: Parent, prepared: PreparedSource, folder: Path) -> list[Artifact]:
        job = Job(self.settings, self.runtime, parent, prepared, self.limits)
        return [record(self.name, "tflite", parent, ArtifactFolder(folder), lambda: self._make(job, folder))]

    def _make(self, job: Job, folder: Path) -> Artifact:
        file = folder / f"{job.prepared.source.name}_{self.name}.tflite"
        folder.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        try:
            remarks = _build(job, file)
            found = {**asdict(remarks), "relative_cost": _relative_cost(file, job.prepared)}
            return describe(self.name, file, job.prepared.source.main_entry_point).model_copy(update=found)
        except BaseException:
            file.unlink(missing_ok=True)
            raise


def _relative_cost(file: Path, prepared: PreparedSource) -> float:
    graphs, signature = map(read_graph, (file, prepared.folder.model)), prepared.source.main_entry_point.signature
    cost, converted = (estimated_cost(graph, graph.subgraph(signature)) for graph in graphs)
    return round(max(cost, 1) / max(converted, 1), 3)


def _build(job: Job, path: Path) -> Remarks:
    settings, entry_point = job.settings, job.prepared.source.main_entry_point
    if settings.recipe is None and settings.precision in (None, "fp32"):
        shutil.copyfile(job.parent.model, path)
        return Remarks()
    if job.prepared.source.quantized:
        raise Skipped("The source is quantized already, so the variant called fp32 is a copy of it, and not float.")
    if settings.precision == "fp16" and describe("", job.parent.model, entry_point).precision == "fp16":
        raise Skipped("The source's weights are float16 already, and the fp32 variant keeps them as they are.")
    if settings.precision in ("int8", "int16"):
        job.require_ranges()
    # A worker that is killed cannot clear away its trial models.
    with (
        tempfile.TemporaryDirectory() as scratch,
        Worker(settings.timeout_s, {**_ONE_THREAD, "TMPDIR": scratch}) as worker,
    ):
        try:
            return worker.call(_quantize, job, path)
        except WorkerFailed as error:
            advice = " Raise the variant's timeout_s." if error.outcome == "timed_out" else ""
            raise ModelError(f"The quantizer {error.outcome.replace('_', ' ')}: {error}.{advice}") from error


def _quantize(job: Job, path: Path) -> Remarks:
    """The worker's side. Its imports are late, so that no variant waits for what only another needs."""
    from litepick.variants.quantize.float_model import FloatModel
    from litepick.variants.quantize.half import narrow_weights
    from litepick.variants.quantize.interface import strip_conversions

    signature = job.prepared.source.main_entry_point.signature
    model = FloatModel(job.parent.model, signature)
    if job.parent.rewriting and job.settings.keep_float:
        # A layer that was rewritten away has nothing left to keep, and is no typing mistake.
        original = FloatModel(job.prepared.folder.model, signature)
        left = [name for name in job.settings.keep_float if model.has_layer(name) or not original.has_layer(name)]
        job = replace(job, settings=job.settings.model_copy(update={"keep_float": left}))
    if job.settings.precision == "fp16":
        kept = model.find_layers(job.settings.keep_float)
        tree, remarks = narrow_weights(model.tree, model.nodes.keys() - kept), Remarks(model.layers(kept))
    else:
        from litepick.variants.quantize import integer

        make = {None: integer.from_recipe, "dynamic": integer.dynamic}.get(job.settings.precision, integer.static)
        tree, remarks = make(job, model)
    if job.settings.integer_io:
        strip_conversions(tree, model.main.index)
    model.finish(tree).write(path)
    return remarks
