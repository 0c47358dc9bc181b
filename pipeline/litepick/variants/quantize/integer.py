"""Makes the variants that need litert-quantizer: dynamic range, int8, int16 and the user's own recipes."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from litepick.accuracy.gate import Gate
from litepick.accuracy.generation.gate import TextGate
from litepick.config.runtime_names import Version
from litepick.core.terminal import warn
from litepick.records.rows import Rows
from litepick.tflite.graph import Graph, Node
from litepick.variants.parents import Skipped
from litepick.variants.quantize.apply_plan import apply_plan
from litepick.variants.quantize.entry_point_mix import find_entry_point_mix
from litepick.variants.quantize.float_model import FloatModel, nothing_to_change
from litepick.variants.quantize.mixed import find_mix
from litepick.variants.quantize.planner import Planner
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.recipe import read_recipe, recipe_plan
from litepick.variants.quantize.request import BuildNotes, QuantizeRequest
from litepick.variants.quantize.scheme import DynamicRange, Recipe, StaticRange
from litepick.variants.quantize.static import StaticQuantizer


def integer_variant(model: FloatModel, request: QuantizeRequest) -> tuple[Graph, BuildNotes]:
    scheme = request.scheme
    if isinstance(scheme, DynamicRange):
        return _dynamic_range(model, scheme, request.runtime)
    source = request.prepared.source
    if isinstance(scheme, StaticRange) and source.generation and scheme.search:
        gate = TextGate.read(request.prepared.folder, source.main_entry_point, source.generation, request.limits)
        dynamic = DynamicRange(keep_float=scheme.keep_float, dense_per_channel=scheme.dense_per_channel)
        return find_entry_point_mix(model, dynamic, request.runtime, gate)
    if isinstance(scheme, StaticRange):
        return _static_range(model, scheme, request)
    assert isinstance(scheme, Recipe)
    return _from_recipe(model, scheme, request)


def _dynamic_range(model: FloatModel, scheme: DynamicRange, runtime: Version) -> tuple[Graph, BuildNotes]:
    planner = Planner(model, scheme, runtime)
    if not scheme.runs_on(runtime):
        raise Skipped("int4 weights need TensorFlow Lite 2.17 or LiteRT, and conf/runtime.yaml names an older runtime.")
    plan = planner.dynamic_plan()
    notes = model.notes_on_shared_weights(plan.left_in_float)
    if not plan.treatments:
        raise nothing_to_change("no convolution, dense layer or embedding is left to quantize.", notes)
    graph = apply_plan(model.graph, plan)
    _avoid_lowest_int4(graph)
    return graph, BuildNotes(model.layers(planner.keep_float), notes)


def _static_range(model: FloatModel, scheme: StaticRange, request: QuantizeRequest) -> tuple[Graph, BuildNotes]:
    entry_point = request.prepared.source.main_entry_point
    folder = request.prepared.folder_of(entry_point)
    ranges = Ranges.read(request.parent.ranges)
    quantizer = StaticQuantizer(model, ranges, scheme, request.runtime, Rows(folder.calibration))
    shared_notes = model.notes_on_shared_weights(quantizer.left_in_float)
    if not quantizer.nodes:
        raise nothing_to_change(
            "outside loops and recurrent layers, no calibrated convolution, dense layer or embedding is left to "
            "quantize. Try dynamic.",
            shared_notes,
        )
    integer_nodes, kept, notes = quantizer.nodes, quantizer.planner.keep_float, []
    if scheme.search:
        mix = find_mix(quantizer, scheme.search, Gate.read(request.prepared, entry_point, request.limits), folder)
        if mix.dynamic_plan:
            notes = [mix.summary, *model.notes_on_shared_weights(mix.dynamic_plan.left_in_float)]
            return apply_plan(model.graph, mix.dynamic_plan), BuildNotes(model.layers(kept), notes)
        if mix.kept is None:
            raise Skipped(mix.summary)
        integer_nodes, notes = quantizer.all_but(mix.kept), [mix.summary]
        kept = kept.union(map(model.place_of, quantizer.nodes - integer_nodes))
    plan = quantizer.plan(integer_nodes)
    accounted_for = kept.union(plan.treatments, plan.tied_lookups)
    float_nodes = (node for node in model.main.nodes if model.place_of(node.index) not in accounted_for)
    notes += _note_on_float_ops(float_nodes) + shared_notes
    return quantizer.quantize(integer_nodes), BuildNotes(model.layers(kept), notes)


def _from_recipe(model: FloatModel, scheme: Recipe, request: QuantizeRequest) -> tuple[Graph, BuildNotes]:
    rules = read_recipe(scheme.path)
    ranges = None
    if any(rule.needs_ranges for rule in rules):
        request.require_ranges()
        ranges = Ranges.read(request.parent.ranges)
    plan, warnings = recipe_plan(rules, model, ranges)
    notes = warnings + model.notes_on_shared_weights()
    if not plan.treatments:
        raise nothing_to_change("the recipe quantizes no node.", notes)
    for warning in warnings:
        warn(f"{scheme.path.name}: {warning}")
    return apply_plan(model.graph, plan, ranges), BuildNotes(notes=notes)


def _avoid_lowest_int4(graph: Graph) -> None:
    """Raises int4 weights of -8 to -7. LiteRT's plain dense kernel adds 7 to each, and gives wrong answers for -8."""
    for tensor in graph.all_tensors():
        if tensor.dtype == "int4" and tensor.data is not None:
            # Each byte holds two weights, and -8 is stored as the hexadecimal digit 8.
            pairs = np.frombuffer(tensor.data, np.uint8)
            first_is_lowest, second_is_lowest = pairs & 0x0F == 0x08, pairs & 0xF0 == 0x80
            tensor.data = memoryview((pairs | first_is_lowest | second_is_lowest * np.uint8(0x10)).data)


def _note_on_float_ops(nodes: Iterable[Node]) -> list[str]:
    counts = Counter(node.op for node in nodes if node.output.dtype == "float32" or node.calls)
    ops = ", ".join(op if count == 1 else f"{op} ({count})" for op, count in sorted(counts.items()))
    return [f"Left in float: {ops}."] if counts else []
