"""Builds the Core ML variants. A failure is recorded for the one variant that it concerns, and stops nothing else."""

import shutil
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from litepick.config.coreml import CoreMlSettings
from litepick.core.cores import usable_cores
from litepick.core.download_size import download_size
from litepick.core.errors import LitepickError, ModelError
from litepick.core.files import sha256, size_in_bytes
from litepick.core.layout import ArtifactFolder
from litepick.core.worker import Worker
from litepick.records.artifact import Artifact, has_float_weights
from litepick.records.generation import DECODE, ENCODE
from litepick.records.prepared import PreparedSource
from litepick.records.source import EntryPoint
from litepick.variants.coreml import steps
from litepick.variants.coreml.errors import InvalidModel
from litepick.variants.parents import Parent, Skipped, record

_DEFAULT_VARIANT = "mlmodel"
_ENVIRONMENT = {
    # coremltools iterates over sets of names, and the order reaches the file.
    "PYTHONHASHSEED": "0",
    # glibc otherwise keeps freed copies of the weights.
    "MALLOC_MMAP_THRESHOLD_": str(4 * 2**20),
    # NumPy's threads spin between its many small products, and stall each other as soon as anything else needs a core.
    "OPENBLAS_NUM_THREADS": str(max(usable_cores() // 2, 1)),
}


@dataclass(frozen=True)
class CoreMl:
    variants: dict[str, CoreMlSettings]
    timeout_s: float

    def apply(self, parent: Parent, prepared: PreparedSource, folder: Path) -> list[Artifact]:
        """Replaces `folder` with an `ArtifactFolder` per variant."""
        shutil.rmtree(folder, ignore_errors=True)
        # A worker is killed when its work is done, and would leave coremltools' temporary files behind.
        scratch = folder / ".scratch"
        scratch.mkdir(parents=True)
        # This file keeps the folder from being empty, which a DVC remote cannot store.
        (folder / "variants.txt").write_text("".join(f"{name}\n" for name in self.variants))
        artifacts = []
        try:
            with Worker(self.timeout_s, {**_ENVIRONMENT, "TMPDIR": str(scratch.absolute())}) as worker:
                for name, settings in self.variants.items():
                    files = ArtifactFolder(folder / name)
                    make = partial(_build, worker, name, settings, parent, prepared, files)
                    artifacts.append(record(name, settings.format, parent, files, make))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        return artifacts


def _require_convertible(settings: CoreMlSettings, parent: Parent, entry_point: EntryPoint) -> None:
    if entry_point.stateful:
        raise Skipped("the model keeps state between calls, which the conversion to Core ML would freeze")
    if find_spec("coremltools") is None:
        raise Skipped("coremltools is not installed; it has no wheel for some machines, such as Linux on arm64")
    if settings.format == "mlpackage" and settings.weights == "fp16" and not (half := parent.half_precision).safe:
        raise Skipped(f"it would compute in half precision, which is unsafe for this model: {half.detail}")


def _require_float32_encoder(settings: CoreMlSettings, entry_point: EntryPoint) -> None:
    """A generator's Core ML model is its encoder alone. It is run on a few samples, which prove only a float32 one."""
    if entry_point.signature != ENCODE:
        raise Skipped(f"{entry_point.signature} shares its weights with {DECODE}, and would hold them a second time")
    if settings.weights != "fp32":
        raise Skipped("a generator's encoder is converted to Core ML only in float32")


def _build(
    worker: Worker,
    name: str,
    settings: CoreMlSettings,
    parent: Parent,
    prepared: PreparedSource,
    folder: ArtifactFolder,
) -> Artifact:
    entry_point = prepared.source.main_entry_point
    _require_convertible(settings, parent, entry_point)
    if prepared.source.generation:
        _require_float32_encoder(settings, entry_point)
    stem = prepared.source.name if name == _DEFAULT_VARIANT else f"{prepared.source.name}_{name}"
    path = folder.root / f"{stem}.{settings.format}"
    folder.root.mkdir()
    try:
        saved = worker.call(steps.save, settings, parent, entry_point, path)
    except LitepickError as error:
        shutil.rmtree(folder.root)
        raise ModelError(f"the conversion to Core ML failed: {error}") from error
    unchecked_because = None
    try:
        worker.call(steps.write_outputs, path, saved, parent, entry_point, prepared.folder_of(entry_point), folder)
    except InvalidModel:
        shutil.rmtree(folder.root)
        raise
    except LitepickError as error:
        shutil.rmtree(folder.outputs, ignore_errors=True)
        unchecked_because = str(error)
    vision, notes = None, saved.notes
    if any(spec.image for spec in entry_point.inputs):
        vision_folder = folder.root / "vision"
        vision_folder.mkdir()
        try:
            vision = worker.call(
                steps.save_for_vision, settings, parent, prepared, entry_point, path, saved, vision_folder / path.name
            )
            vision = vision.model_copy(update={"path": f"{vision_folder.name}/{vision.path}"})
        except LitepickError as error:
            shutil.rmtree(vision_folder)
            notes = [*notes, f"it has no twin for Vision: {error}"]
    return Artifact(
        name=name,
        format=settings.format,
        status="built",
        file=path.name,
        sha256=sha256(path),
        bytes=size_in_bytes(path),
        download_bytes=download_size(path, estimate=has_float_weights(saved.precision)),
        precision=saved.precision,
        half_precision=saved.half_precision,
        inputs=saved.inputs,
        outputs=saved.outputs,
        min_runtime=saved.oldest_ios,
        unchecked_because=unchecked_because,
        vision=vision,
        notes=notes,
    )
