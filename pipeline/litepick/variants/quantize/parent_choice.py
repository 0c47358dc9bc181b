"""Chooses whether a variant is quantized from the rewritten float graph or from the graph as it was converted.

The rewritten graph is preferred, and rewriting has already checked that the delegates take it in float. But a delegate
can refuse the integer form of a node that a rewrite added, so the quantized file is checked again here.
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
from litepick.variants.rewrite.rules.dense import saves_unpriced_time


def build_from_best_parent(
    build: Callable[[Parent, Path], Artifact],
    parent: Parent,
    prepared: PreparedSource,
    folder: Path,
    compiled_model: bool,
) -> Artifact:
    """Builds the variant from `parent`, or from the converted graph if the rewritten one costs it an accelerator.

    `build` makes one file in a folder. It is called a second time only if the first file may have lost an accelerator.
    """
    artifact = build(parent, folder)
    if not (parent.rewriting and artifact.file):
        return artifact
    # The converted graph has matrix products in place of these dense layers. In dynamic range their weights get only
    # one scale, so that file would be far less accurate, and slower.
    if artifact.precision == "dynamic" and saves_unpriced_time(applied.rule for applied in parent.rewriting.rules):
        return artifact
    converted, signature = Parent.converted(prepared), prepared.source.main_entry_point.signature
    graph = read_graph(folder / artifact.file)
    if not may_cost_an_accelerator(read_graph(converted.model), graph, signature, compiled_model):
        return artifact
    with tempfile.TemporaryDirectory() as scratch:
        alternative = build(converted, Path(scratch))
        if not alternative.file:
            return artifact
        file = Path(scratch, alternative.file)
        if not costs_an_accelerator(read_graph(file), graph, signature, compiled_model):
            return artifact
        (folder / artifact.file).unlink()
        shutil.copyfile(file, folder / alternative.file)
    note = "It is made from the converted graph, since the rewritten one would cost it an accelerator."
    alternative = alternative.model_copy(update={"notes": [*alternative.notes, note]})
    alternative.write(ArtifactFolder(folder).record)
    return alternative
