"""Finds the float graphs that variants are made from, and records what was made from each."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from litepick.core.errors import LitepickError
from litepick.core.layout import ArtifactFolder
from litepick.core.redact import redact
from litepick.records.artifact import Artifact, Rewriting
from litepick.records.names import Format
from litepick.records.prepared import PreparedSource
from litepick.records.source import HalfPrecision

# The names of the two rewritten graphs. The first is no slower on the CPU, and the variants are made from it. The
# second may be slower there or on NNAPI, and exists only if it lets an accelerator take enough of the model.
REWRITTEN, ACCELERATED = "rewritten", "accelerated"


class Skipped(LitepickError):
    """The variant does not apply to this model, or would gain nothing."""


@dataclass(frozen=True)
class Parent:
    """A float graph to make files from. Its ranges and its fp16 verdict hold for no other graph."""

    name: str
    model: Path
    ranges: Path  # absent when nothing could be calibrated
    half_precision: HalfPrecision
    rewriting: Rewriting | None = None

    @classmethod
    def converted(cls, prepared: PreparedSource) -> Self:
        entry_point = prepared.source.main_entry_point
        return cls("source", prepared.folder.model, prepared.folder_of(entry_point).ranges, entry_point.half_precision)

    @classmethod
    def rewritten(cls, prepared: PreparedSource, name: str) -> Self | None:
        folder = ArtifactFolder(prepared.folder.root / name)
        artifact = Artifact.read(folder.record) if folder.record.exists() else None
        if not (artifact and artifact.file and artifact.half_precision):
            return None
        ranges = folder.ranges_of(prepared.folder_of(prepared.source.main_entry_point))
        return cls(name, folder.root / artifact.file, ranges, artifact.half_precision, artifact.rewriting)


def record(name: str, kind: Format, parent: Parent, folder: ArtifactFolder, make: Callable[[], Artifact]) -> Artifact:
    """Records what `make` returns, or the reason that it raised, so that one failure stops no other variant."""
    try:
        artifact = make()
    except Skipped as skipped:
        artifact = Artifact(name=name, format=kind, status="skipped", reason=redact(str(skipped)))
    except LitepickError as error:
        artifact = Artifact(name=name, format=kind, status="failed", reason=redact(str(error)))
    inherited = {"half_precision": parent.half_precision, "rewriting": parent.rewriting}
    inherited = {field: value for field, value in inherited.items() if getattr(artifact, field) is None}
    artifact = artifact.model_copy(update={"parent": parent.name, **inherited})
    artifact.write(folder.record)
    return artifact
