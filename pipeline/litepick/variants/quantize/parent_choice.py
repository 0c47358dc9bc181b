"""Chooses which float graph a variant is quantized from.

The rewritten graph is preferred, and rewriting has already checked that the delegates take it in float. But a delegate
can refuse the integer form of a node that a rewrite added, so the quantized file is checked again here. A
dynamic-range file, which is what ships of most transformers, takes the second rewritten graph if that gains it the GPU.
"""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from litepick.core.layout import ArtifactFolder
from litepick.records.artifact import Artifact
from litepick.records.prepared import PreparedSource
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.variants.parents import ACCELERATED, Parent
from litepick.variants.quantize.channel_scales import has_moved_scales
from litepick.variants.rewrite.losses import (
    costs_an_accelerator,
    gpu_can_lead,
    gpu_is_usable,
    gpu_refuses_weights,
    may_cost_an_accelerator,
)
from litepick.variants.rewrite.rules.dense import saves_unpriced_time

# A second graph may be this much slower on the CPU, which is also the limit for the first one.
_MAX_CPU_SLOWDOWN = 1.1

Build = Callable[[Parent, Path], Artifact]  # makes one file in a folder


def build_from_best_parent(
    build: Build, parent: Parent, prepared: PreparedSource, folder: Path, compiled_model: bool
) -> Artifact:
    """Builds the variant from `parent`. It is built a second time only if another graph may suit it better."""
    artifact = build(parent, folder)
    if not artifact.file:
        return artifact
    graph, signature = read_graph(folder / artifact.file), prepared.source.main_entry_point.signature
    # Such a file is meant for XNNPACK and the GPU. The one with a single scale per layer keeps NNAPI's graph.
    is_per_channel = artifact.is_dynamic_range and has_moved_scales(graph)
    accelerated = Parent.rewritten(prepared, ACCELERATED) if is_per_channel else None
    if accelerated and _may_gain_the_gpu(graph, parent, accelerated, signature, compiled_model):

        def gains_the_gpu(other: Artifact, other_graph: Graph) -> bool:
            is_as_fast = (other.relative_cost or 0) <= _MAX_CPU_SLOWDOWN * (artifact.relative_cost or 0)
            return is_as_fast and gpu_can_lead(other_graph, signature, compiled_model)

        note = "It is made from the graph that was rewritten for the accelerators, so that the GPU takes it too."
        if better := _replace_if(gains_the_gpu, artifact, partial(build, accelerated), folder, note):
            return better
    if not parent.rewriting or (is_per_channel and gpu_is_usable(graph, signature, compiled_model)):
        return artifact
    # The converted graph has matrix products in place of these dense layers. In dynamic range their weights get only
    # one scale, so that file would be far less accurate, and slower.
    if artifact.is_dynamic_range and saves_unpriced_time(applied.rule for applied in parent.rewriting.rules):
        return artifact
    converted = Parent.converted(prepared)
    if not may_cost_an_accelerator(read_graph(converted.model), graph, signature, compiled_model):
        return artifact

    def keeps_an_accelerator(_: Artifact, other_graph: Graph) -> bool:
        return costs_an_accelerator(other_graph, graph, signature, compiled_model)

    note = "It is made from the converted graph, since the rewritten one would cost it an accelerator."
    return _replace_if(keeps_an_accelerator, artifact, partial(build, converted), folder, note) or artifact


def _may_gain_the_gpu(file: Graph, parent: Parent, accelerated: Parent, signature: str, compiled_model: bool) -> bool:
    """Whether only the graph keeps the GPU from this file, and the other graph would give equally accurate layers.

    In dynamic range a dense layer scales each row of its input by itself, but a convolution scales them all alike.
    """
    if gpu_can_lead(file, signature, compiled_model) or gpu_refuses_weights(file, signature, compiled_model):
        return False
    own, other = (read_graph(graph.model) for graph in (parent, accelerated))
    return _dense_layers(other) >= _dense_layers(own) and gpu_can_lead(other, signature, compiled_model)


def _dense_layers(graph: Graph) -> int:
    return sum(node.op == "FULLY_CONNECTED" for node in graph.all_nodes())


def _replace_if(
    is_better: Callable[[Artifact, Graph], bool],
    artifact: Artifact,
    build: Callable[[Path], Artifact],
    folder: Path,
    note: str,
) -> Artifact | None:
    """Builds another file. If that is better, puts it in the place of the artifact's and returns its record."""
    with tempfile.TemporaryDirectory() as scratch:
        other = build(Path(scratch))
        if not (other.file and is_better(other, read_graph(Path(scratch, other.file)))):
            return None
        (folder / str(artifact.file)).unlink()
        shutil.copyfile(Path(scratch, other.file), folder / other.file)
    other = other.model_copy(update={"notes": [*other.notes, note]})
    other.write(ArtifactFolder(folder).record)
    return other
