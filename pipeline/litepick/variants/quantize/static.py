"""Makes models with integer activations, for any choice of nodes."""

from collections.abc import Collection, Sequence

from litepick.config.runtime_names import Version
from litepick.records.rows import Row
from litepick.tflite.compute import share_of, work_per_node
from litepick.tflite.graph import Graph
from litepick.variants.quantize.apply_plan import apply_plan
from litepick.variants.quantize.bias_correction import correct_analytically, correct_empirically
from litepick.variants.quantize.equalize import equalize
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.gptq import Gptq
from litepick.variants.quantize.last_layers import widen_last_ranges
from litepick.variants.quantize.observation import observe
from litepick.variants.quantize.plan import Place, Plan, Treatments
from litepick.variants.quantize.planner import Planner, integer_candidates, without_islands
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.scheme import IntegerOps, StaticRange
from litepick.variants.quantize.store_once import store_once

_MAX_SMALL_TENSOR_SIZE = 1024
# Dynamic range is as fast as int8 where dense layers do at least this share of the work that int8 would speed up.
_MIN_DENSE_SHARE_FOR_DYNAMIC = 0.85


class StaticQuantizer:
    """Nodes are given by their indices in the model's main subgraph."""

    def __init__(
        self, model: FloatModel, ranges: Ranges, scheme: StaticRange, runtime: Version, rows: Sequence[Row] = ()
    ) -> None:
        """The calibration `rows` guide the rounding of weights and the correction of biases."""
        self.model = model
        self.scheme = scheme
        self.planner = Planner(model, scheme, runtime)
        candidates = integer_candidates(model, ranges, scheme, runtime)
        allowed = {index for index in candidates if model.place_of(index) not in self.planner.keep_float}

        # An EMBEDDING_LOOKUP has no form with integer activations, but its table can shrink all the same.
        dynamic_ops = {"EMBEDDING_LOOKUP"}
        if scheme.integer_ops is IntegerOps.AROUND_CONVOLUTIONS:
            dynamic_ops |= {"FULLY_CONNECTED", "GATHER"}
        uncalibrated = {model.graph.subgraph(signature).index for signature in model.also_judged}
        self._dynamic: Treatments = {
            place: treatment
            for place, treatment in self.planner.dynamic_treatments().items()
            if model.nodes[place].op in dynamic_ops or place[0] in uncalibrated
        }
        # The nodes that have integer activations when no search keeps any in float.
        self.nodes = without_islands(model.main, allowed)
        first_plan = self.plan(self.nodes)
        self.left_in_float = first_plan.left_in_float  # so that their shared weights are stored once
        static_places = set(map(model.place_of, self.nodes))
        self._dynamic = {place: chosen for place, chosen in first_plan.treatments.items() if place not in static_places}
        self.nodes = without_islands(model.main, self._planned(self.nodes, first_plan))

        # These steps ignore `keep_float`, so that naming there the layers that a search found gives the same file.
        if scheme.activation_bits == 8:
            ranges = widen_last_ranges(_without_rounding_ties(ranges, model), model.main)
            unshared = {index for index in candidates if model.place_of(index) not in model.shared}
            per_channel = self.planner.dense_per_channel
            self.float_graph, self._ranges = equalize(model.graph, model.main, ranges, unshared, per_channel)
        else:
            self.float_graph = model.graph
            self._ranges = _with_int16_headroom(widen_last_ranges(ranges, model.main), model)
        self._observation = observe(model, self.float_graph, self._ranges, candidates, rows)
        self._gptq = Gptq(self.float_graph.subgraphs[model.main.index], self._observation.moments)

    def all_but(self, kept: Collection[int]) -> frozenset[int]:
        """Returns the nodes that still have integer activations when these are kept in float."""
        nodes = without_islands(self.model.main, self.nodes.difference(kept))
        return without_islands(self.model.main, self._planned(nodes, self.plan(nodes)))

    def with_sharers(self, nodes: Collection[int]) -> frozenset[int]:
        """Adds the nodes that share weights with these, since such nodes can only be quantized together."""
        places = self.model.shared.with_sharers(map(self.model.place_of, nodes))
        return frozenset(index for index in self.nodes if self.model.place_of(index) in places)

    def plan(self, nodes: Collection[int]) -> Plan:
        """Returns the plan that gives these nodes integer activations, and keeps the rest of `self.nodes` in float."""
        wanted = {**self._dynamic, **self.planner.static_treatments(nodes, self.scheme.activation_bits)}
        kept: set[Place] = set(map(self.model.place_of, self.nodes.difference(nodes)))
        fallbacks = {place: treatment for place, treatment in self.planner.fallbacks.items() if place not in kept}
        return store_once(self.model.shared, wanted, fallbacks, avoid_float_ops=self.scheme.avoids_float_ops)

    def equally_fast_dynamic_plan(self) -> Plan | None:
        """Returns the dynamic-range plan, if the scheme allows float activations and they would cost no speed."""
        if self.scheme.avoids_float_ops:
            return None
        plan, main = self.planner.dynamic_plan(), self.model.main
        dense = [
            index
            for index in self.nodes
            if main.nodes[index].op == "FULLY_CONNECTED" and self.model.place_of(index) in plan.treatments
        ]
        works = work_per_node(self.model.graph, main)
        if dense and share_of(works, dense) >= _MIN_DENSE_SHARE_FOR_DYNAMIC * share_of(works, self.nodes):
            return plan
        return None

    def quantize(self, nodes: Collection[int]) -> Graph:
        plan = self.plan(nodes)
        nodes = self._planned(nodes, plan)
        graph = apply_plan(self.float_graph, plan, self._ranges, self.model.shared)
        self._gptq.apply(graph, nodes)
        correct_analytically(graph, self.float_graph, self._ranges)
        if self.scheme.activation_bits == 8:
            correct_empirically(graph, self.model, nodes, self._observation)
        return graph

    def _planned(self, nodes: Collection[int], plan: Plan) -> frozenset[int]:
        return frozenset(index for index in nodes if self.model.place_of(index) in plan.treatments)


def _without_rounding_ties(ranges: Ranges, model: FloatModel) -> Ranges:
    """Slightly widens each input's range that is symmetric around zero.

    Pixels that are scaled to the range from -1 to 1 all lie halfway between two int8 steps, so they would round up or
    down at random.
    """
    spans = {index: span for index, span in ranges.tensors.items() if model.main.tensors[index] in model.main.inputs}
    wider = {index: (low * 1.0001, high * 1.0001) for index, (low, high) in spans.items() if low == -high}
    return ranges.model_copy(update={"tensors": ranges.tensors | wider})


def _with_int16_headroom(ranges: Ranges, model: FloatModel) -> Ranges:
    """Doubles the range of each small tensor, of which calibration sees so few values that later rows exceed them.

    int16 can spare one bit for that. In int8, the coarser steps would lose more than the clipping does.
    """
    doubled = {
        index: (2 * low, 2 * high)
        for index, (low, high) in ranges.tensors.items()
        if model.main.tensors[index].size <= _MAX_SMALL_TENSOR_SIZE
    }
    return ranges.model_copy(update={"tensors": ranges.tensors | doubled})
