"""The transform that makes one .tflite variant."""

import shutil
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from litepick.config.runtime import RuntimeSettings
from litepick.config.variant import VariantSettings
from litepick.core.errors import ModelError
from litepick.core.layout import ArtifactFolder
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.artifact import Artifact
from litepick.tflite.cost import estimated_cost
from litepick.tflite.reader import read_graph
from litepick.variants.quantize.describe import describe
from litepick.variants.quantize.extras import Makeup
from litepick.variants.quantize.job import Job, Remarks
from litepick.variants.quantize.parent_choice import apply_without_loss
from litepick.variants.transform import ACCELERATED, REWRITTEN, Gate, Parent, Skipped, record

# NumPy's matrices are small here, and its idle threads would spin against the model's.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Quantize:
    name: str
    settings: VariantSettings
    runtime: RuntimeSettings

    def apply_to_graphs(self, gate: Gate, folder: Path) -> list[Artifact]:
        """Starts from the rewritten graph, if there is one. A float variant is also made for the accelerators' own.

        Each further file has a folder inside `folder`.
        """
        converted = Parent.converted(gate)
        if self.settings.recipe:  # its rules name the converted graph's ops
            return self.apply(converted, gate, folder)
        parent = Parent.rewritten(gate, REWRITTEN) or converted
        artifacts = apply_without_loss(self.apply, parent, gate, folder, self.runtime.compiled_model)
        if artifacts[0].status == "built":
            graph = read_graph(parent.model)
            makeup = Makeup.of(graph, graph.subgraph(gate.source.signature))
            for suffix, settings in makeup.extras(self.settings, self.runtime.oldest).items():
                extra = Quantize(f"{self.name}_{suffix}", settings, self.runtime)
                artifacts += apply_without_loss(extra.apply, parent, gate, folder / suffix, self.runtime.compiled_model)
        if self.settings.precision in (None, "fp32", "fp16") and (slower := Parent.rewritten(gate, ACCELERATED)):
            artifacts += replace(self, name=f"{self.name}_{ACCELERATED}").apply(slower, gate, folder / ACCELERATED)
        ends = (*gate.source.inputs, *gate.source.outputs)
        if self.settings.precision in (None, "fp32") and any(spec.dtype == "int8" for spec in ends):
            from litepick.variants.quantize.unsigned_interface import uint8_twin

            artifacts.append(uint8_twin(f"{self.name}_uint8", parent, gate, folder / "uint8"))
        return artifacts

    def apply(self, parent: Parent, gate: Gate, folder: Path) -> list[Artifact]:
        job = Job(self.settings, self.runtime, parent, gate)
        return [record(self.name, "tflite", parent, ArtifactFolder(folder), lambda: self._make(job, folder))]

    def _make(self, job: Job, folder: Path) -> Artifact:
        file = folder / f"{job.gate.source.name}_{self.name}.tflite"
        folder.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        try:
            remarks = _build(job, file)
            found = {**asdict(remarks), "relative_cost": _relative_cost(file, job.gate)}
            return describe(self.name, file, job.gate.source).model_copy(update=found)
        except BaseException:
            file.unlink(missing_ok=True)
            raise


def _relative_cost(file: Path, gate: Gate) -> float:
    graphs = map(read_graph, (file, gate.folder.model))
    cost, converted = (estimated_cost(graph, graph.subgraph(gate.source.signature)) for graph in graphs)
    return round(max(cost, 1) / max(converted, 1), 3)


def _build(job: Job, path: Path) -> Remarks:
    settings = job.settings
    if settings.recipe is None and settings.precision in (None, "fp32"):
        shutil.copyfile(job.parent.model, path)
        return Remarks()
    if job.gate.source.quantized:
        raise Skipped("The source is quantized already, so the variant called fp32 is a copy of it, and not float.")
    if settings.precision == "fp16" and describe("", job.parent.model, job.gate.source).precision == "fp16":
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

    model = FloatModel(job.parent.model, job.gate.source.signature)
    if job.parent.rewriting and job.settings.keep_float:
        # A layer that was rewritten away has nothing left to keep, and is no typing mistake.
        original = FloatModel(job.gate.folder.model, job.gate.source.signature)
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
