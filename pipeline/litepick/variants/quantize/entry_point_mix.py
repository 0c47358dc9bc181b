"""Finds the smallest file of a generator that passes the gate, where each entry point has integer weights or not."""

from collections.abc import Iterator
from dataclasses import replace

from litepick.accuracy.generation.gate import TextGate
from litepick.config.runtime_names import Version
from litepick.records.generation import DECODE
from litepick.tflite.decoding import DecodingSession
from litepick.tflite.graph import Graph
from litepick.variants.parents import Skipped
from litepick.variants.quantize.apply_plan import apply_plan
from litepick.variants.quantize.composition import weights_of
from litepick.variants.quantize.float_model import FloatModel, finish
from litepick.variants.quantize.plan import Plan
from litepick.variants.quantize.planner import Planner
from litepick.variants.quantize.request import BuildNotes
from litepick.variants.quantize.scheme import DynamicRange


def find_entry_point_mix(
    model: FloatModel, scheme: DynamicRange, runtime: Version, gate: TextGate
) -> tuple[Graph, BuildNotes]:
    """Tries dynamic range throughout, and then with one part in float. It gives the first file that passes."""
    plans: list[tuple[str, Planner, Plan]] = []
    for description, names in _parts(model):
        planner = Planner(model, replace(scheme, keep_float=(*scheme.keep_float, *names)), runtime)
        plan = planner.dynamic_plan()
        if plan.treatments and all(plan.treatments.keys() != other.treatments.keys() for *_, other in plans):
            plans.append((description, planner, plan))
    plans.sort(key=lambda entry: -sum(weights_of(model.nodes[place]).size for place in entry[2].treatments))
    for description, planner, plan in plans:
        graph = finish(apply_plan(model.graph, plan))
        if gate.judge_model(DecodingSession(graph, model.signature), title="Search trials").status == "passed":
            notes = [f"It has dynamic range {description}.", *model.notes_on_shared_weights(plan.left_in_float)]
            return graph, BuildNotes(model.layers(planner.keep_float), notes)
    raise Skipped(f"No file with integer weights passed the accuracy gate, in {len(plans)} trials. Try fp16.")


def _parts(model: FloatModel) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields the names to keep in float for each trial, with words for the result."""
    yield "throughout", ()
    yield f"in {DECODE}, and {model.signature} stays in float", (model.signature,)
    yield f"in {model.signature}, and {DECODE} stays in float", (DECODE,)
    dense = [node for node in model.graph.subgraph(DECODE).nodes if node.op == "FULLY_CONNECTED"]
    for output_layer in dense[-1:]:
        yield "everywhere but in the output layer", (output_layer.layer,)
