"""Models with integer activations, for any choice of nodes."""

from collections.abc import Collection, Sequence
from typing import Any

from litepick.config.runtime import RuntimeSettings
from litepick.config.variant import VariantSettings
from litepick.records.rows import Row
from litepick.tflite.compute import share_of, work_per_node
from litepick.variants.quantize import library, scheme
from litepick.variants.quantize.bias import correct_biases
from litepick.variants.quantize.bias_correction import correct_drift
from litepick.variants.quantize.ends import ends_in_float, with_room_at_the_ends
from litepick.variants.quantize.equalize import equalize
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.gptq import Rounding
from litepick.variants.quantize.observation import observe
from litepick.variants.quantize.ranges import Ranges

_FEW_VALUES = 1024
_NEARLY_ALL = 0.85


class StaticQuantizer:
    def __init__(
        self,
        model: FloatModel,
        ranges: Ranges,
        settings: VariantSettings,
        runtime: RuntimeSettings,
        rows: Sequence[Row] = (),
    ) -> None:
        """The calibration `rows` guide the rounding of weights and the correction of biases."""
        self.model = model
        self._bits = 16 if settings.precision == "int16" else 8
        self._dense_per_channel = model.makeup.dense_per_channel(settings, runtime.oldest)
        able = scheme.integer_nodes(model, ranges, self._bits, runtime.oldest)
        if self._bits == 8 and not (settings.all_integer or settings.integer_io):
            able -= {node.index for node in model.main.nodes if node.op in scheme.FLOAT_ONLY_ON_XNNPACK}
            able -= ends_in_float(model)
        if settings.dynamic_dense:
            able = scheme.around_convolutions(model.main, able)
        kept = model.find_layers(settings.keep_float)
        nodes = able - {index for number, index in kept if number == model.main.index}
        self.nodes = scheme.without_islands(model.main, nodes)  # what the plain variant quantizes

        # A lookup has no form with integer activations, but its table can shrink all the same.
        ops = ("EMBEDDING_LOOKUP", *(("FULLY_CONNECTED", "GATHER") if settings.dynamic_dense else ()))
        dynamic = scheme.dynamic_plan(model, kept, self._dense_per_channel, runtime.oldest)
        needs_integers = self._bits == 16 or settings.all_integer or settings.integer_io
        self._all_dynamic = {} if needs_integers else dynamic
        self.dynamic = {place: chosen for place, chosen in dynamic.items() if model.nodes[place].op in ops}

        # Both are blind to `keep_float`, so that the layers which a search finds give the same file when named there.
        if self._bits == 8:
            ranges = with_room_at_the_ends(_without_ties(ranges, model), model.main)
            self.float_tree, self._ranges = equalize(model.tree, model.main, ranges, able, self._dense_per_channel)
        else:
            self.float_tree, self._ranges = model.tree, _with_headroom(with_room_at_the_ends(ranges, model.main), model)
        self._seen = observe(model, self.float_tree, self._ranges, able, rows)
        self._rounding = Rounding(self.float_tree, model.main, self._seen.moments)

    def all_but(self, kept: Collection[int]) -> frozenset[int]:
        return scheme.without_islands(self.model.main, self.nodes.difference(kept))

    def dynamic_instead(self) -> Any:
        """The dynamic-range tree, if it is as fast: where dense layers are nearly all that integers speed up."""
        main, works = self.model.main, work_per_node(self.model.graph, self.model.main)
        dense = [
            i for i in self.nodes if main.nodes[i].op == "FULLY_CONNECTED" and (main.index, i) in self._all_dynamic
        ]
        if share_of(works, dense) < _NEARLY_ALL * share_of(works, self.nodes) or not dense:
            return None
        return library.quantize(self.model.tree, self._all_dynamic, None)

    def quantize(self, nodes: Collection[int]) -> Any:
        plan = scheme.static_plan(self.model.main, nodes, self._bits, self._dense_per_channel)
        tree = library.quantize(self.float_tree, {**self.dynamic, **plan}, self._ranges)
        self._rounding.apply(tree, nodes)
        correct_biases(self.float_tree, tree, self._ranges)
        if self._bits == 8:
            correct_drift(tree, self.model, nodes, self._seen)
        return tree


def _without_ties(ranges: Ranges, model: FloatModel) -> Ranges:
    """Pixels scaled to -1 to 1 all lie halfway between two steps, and would round up or down at random."""
    spans = {each.index: ranges.tensors[each.index] for each in model.main.inputs if each.index in ranges.tensors}
    wider = {index: (low * 1.0001, high * 1.0001) for index, (low, high) in spans.items() if low == -high}
    return ranges.model_copy(update={"tensors": ranges.tensors | wider})


def _with_headroom(ranges: Ranges, model: FloatModel) -> Ranges:
    """Calibration sees few values of a small tensor, so later rows overshoot its range.

    int16 can spare a bit for that. For int8, the coarser steps lose more than the clipping did.
    """
    small = {index: span for index, span in ranges.tensors.items() if model.main.tensors[index].size <= _FEW_VALUES}
    doubled = {index: (2 * low, 2 * high) for index, (low, high) in small.items()}
    return ranges.model_copy(update={"tensors": ranges.tensors | doubled})
