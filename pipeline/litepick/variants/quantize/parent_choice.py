"""Makes a variant from the rewritten graph, unless the converted one gives a file that keeps more accelerators.

The float graphs are compared when they are rewritten, but a delegate can refuse the integer form of a new node.
"""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from litepick.core.layout import ArtifactFolder
from litepick.records.artifact import Artifact
from litepick.records.prepared import PreparedSource
from litepick.tflite.reader import read_graph
from litepick.variants.parents import Parent
from litepick.variants.rewrite.losses import costs_an_accelerator, may_cost_an_accelerator

Apply = Callable[[Parent, PreparedSource, Path], list[Artifact]]


def apply_without_loss(
    apply: Apply, parent: Parent, prepared: PreparedSource, folder: Path, compiled_model: bool
) -> list[Artifact]:
    """`apply` makes one file. It is called a second time only where the first file may have lost an accelerator."""
    (made,) = apply(parent, prepared, folder)
    if not (parent.rewriting and made.file):
        return [made]
    converted, signature, graph = (
        Parent.converted(prepared),
        prepared.source.main_entry_point.signature,
        read_graph(folder / made.file),
    )
    if not may_cost_an_accelerator(read_graph(converted.model), graph, signature, compiled_model):
        return [made]
    with tempfile.TemporaryDirectory() as scratch:
        (other,) = apply(converted, prepared, Path(scratch))
        if not other.file:
            return [made]
        file = Path(scratch, other.file)
        if not costs_an_accelerator(read_graph(file), graph, signature, compiled_model):
            return [made]
        (folder / made.file).unlink()
        shutil.copyfile(file, folder / other.file)
    note = "It is made from the converted graph, since the rewritten one would cost it an accelerator."
    other = other.model_copy(update={"notes": [*other.notes, note]})
    other.write(ArtifactFolder(folder).record)
    return [other]
