"""The variants that ai-edge-quantizer makes. Each function gives a new tree, and what to say about it."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from litepick.accuracy.gate import Gate
from litepick.core.terminal import warn
from litepick.records.rows import Rows
from litepick.tflite.graph import Node
from litepick.variants.parents import Skipped
from litepick.variants.quantize import library, scheme
from litepick.variants.quantize.extras import NEWER_DENSE_KERNELS
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.job import Job, Remarks
from litepick.variants.quantize.mixed import find_mix
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.recipe import read_recipe, recipe_plan
from litepick.variants.quantize.static import StaticQuantizer


def dynamic(job: Job, model: FloatModel) -> tuple[Any, Remarks]:
    kept = model.find_layers(job.settings.keep_float)
    runtime, bits = job.runtime.oldest, job.settings.dense_bits
    if bits == 4 and runtime < NEWER_DENSE_KERNELS:
        raise Skipped("int4 weights need TensorFlow Lite 2.17 or LiteRT, and conf/runtime.yaml names an older runtime.")
    plan = scheme.dynamic_plan(model, kept, model.makeup.dense_per_channel(job.settings, runtime), runtime, bits)
    if not plan:
        raise Skipped("Nothing would change: no convolution, dense layer or embedding is left to quantize.")
    tree = library.quantize(model.tree, plan, None)
    library.narrow_int4(tree)
    return tree, Remarks(model.layers(kept))


def static(job: Job, model: FloatModel) -> tuple[Any, Remarks]:
    entry_point = job.prepared.source.main_entry_point
    folder = job.prepared.folder_of(entry_point)
    rows = Rows(folder.calibration)
    quantizer = StaticQuantizer(model, Ranges.read(job.parent.ranges), job.settings, job.runtime, rows)
    if not quantizer.nodes:
        raise Skipped(
            "Nothing would change: outside loops and recurrent layers, no calibrated convolution, dense layer "
            "or embedding is left to quantize. Try dynamic."
        )
    kept = model.find_layers(job.settings.keep_float)
    integer, notes = quantizer.nodes, []
    if job.settings.search:
        mix = find_mix(quantizer, job.settings, Gate.read(job.prepared, entry_point, job.limits), folder)
        if mix.dynamic:
            return mix.dynamic, Remarks(model.layers(kept), [mix.summary])
        if mix.kept is None:
            raise Skipped(mix.summary)
        integer, notes = quantizer.all_but(mix.kept), [mix.summary]
        kept |= {(model.main.index, index) for index in quantizer.nodes - integer}
    told = kept | quantizer.dynamic.keys()
    others = (n for n in model.main.nodes if n.index not in integer and (model.main.index, n.index) not in told)
    return quantizer.quantize(integer), Remarks(model.layers(kept), notes + _left_in_float(others))


def from_recipe(job: Job, model: FloatModel) -> tuple[Any, Remarks]:
    assert job.settings.recipe is not None
    rules = read_recipe(job.settings.recipe)
    ranges = None
    if any(rule.needs_ranges for rule in rules):
        job.require_ranges()
        ranges = Ranges.read(job.parent.ranges)
    plan, complaints = recipe_plan(rules, model, ranges)
    if not plan:
        raise Skipped(" ".join(["Nothing would change: the recipe quantizes no node.", *complaints]))
    for complaint in complaints:
        warn(f"{job.settings.recipe.name}: {complaint}")
    return library.quantize(model.tree, plan, ranges), Remarks(notes=complaints)


def _left_in_float(nodes: Iterable[Node]) -> list[str]:
    counts = Counter(node.op for node in nodes if node.output.dtype == "float32" or node.calls)
    listed = ", ".join(op if count == 1 else f"{op} ({count})" for op, count in sorted(counts.items()))
    return [f"Left in float: {listed}."] if counts else []
