"""Corrects each integer layer's bias for the shift that quantizing gives the layer's mean output.

These are the two kinds of bias correction in Nagel et al., 2019. Neither costs anything at run time.
"""

from collections.abc import Collection, Sequence

import numpy as np

from litepick.records.rows import Array
from litepick.tflite.extract import PART, by_index, extract, inputs_of
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.session import RUNTIME_ERRORS, Session
from litepick.tflite.tensor import Tensor
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.observation import Observation, channel_means
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.weight_bounds import MAX_BIAS

_Activations = dict[Tensor, Array]  # the values of some tensors on one row

# A bias moves the output only where the ReLU is active, so the correction is divided by the share of such values.
# This limit keeps the correction small for a channel that is seldom active.
_MIN_ACTIVE_SHARE = 0.2


def correct_analytically(quantized: Graph, float_graph: Graph, ranges: Ranges) -> None:
    """Subtracts from each integer bias the shift that rounding the weights causes on the average input."""
    before, after = float_graph.subgraphs[ranges.subgraph], quantized.subgraphs[ranges.subgraph]
    for index, mean_input in ranges.input_means.items():
        original = before.nodes[index]
        node = after.producers[after.tensors[original.output.index]]
        weights, bias = node.input(1), node.input(2)
        # No single correction is right for a bias that several nodes share, as in an unrolled recurrent layer.
        if bias.dtype == original.input(2).dtype or len(after.consumers[bias]) > 1:
            continue
        is_depthwise = node.op == "DEPTHWISE_CONV_2D"
        exact = _response(original.input(1).values(), mean_input, is_depthwise)
        shift = _response(weights.values(), mean_input, is_depthwise) * _scales(weights) - exact
        bias.set_values((bias.values() - np.rint(shift / _scales(bias))).astype(bias.dtype))


def correct_empirically(quantized: Graph, model: FloatModel, nodes: Collection[int], observation: Observation) -> None:
    """Runs the integer model on the observed rows, and subtracts from each bias the shift in its layer's mean output.

    This finds what no formula over the weights can: a ReLU turns the noise of earlier layers into a shift. Each
    correction changes what the next layer reads, so the model runs in parts, from one layer to the next.

    Correction stops at the first loop or state. It also stops at a part that fails to run, which `check` will report.
    """
    main, subgraph = model.main, quantized.subgraphs[model.main.index]
    end = next((node.index for node in main.nodes if _needs_whole_model(node)), len(main.nodes))
    float_means = {
        subgraph.tensors[node.output.index]: means
        for node, means in observation.output_means.items()
        if node.index in nodes and node.index < end and len(main.consumers[node.input(2)]) == 1
    }
    inputs = quantized.signatures[model.signature].inputs
    rows = [{tensor: np.asarray(row[name]) for name, tensor in inputs.items()} for row in observation.rows]
    last_reader = {tensor: node.index for node in subgraph.nodes for tensor in node.inputs}
    start = 0
    for layer in (node for node in subgraph.nodes if node.output in float_means):
        # The part starts with the previous layer, which must run again with its corrected bias.
        part = subgraph.nodes[start : layer.index + 1]
        still_needed = {tensor for tensor, reader in last_reader.items() if reader >= layer.index}
        carried = [tensor for node in part[:-1] for tensor in node.outputs if tensor in still_needed]
        try:
            results = _run_part(quantized, subgraph, part, [*carried, layer.output], rows)
        except RUNTIME_ERRORS:
            return
        outputs = [result.pop(layer.output) for result in results]
        _subtract(layer.input(2), _mean_shift(layer, outputs, float_means[layer.output]))
        rows = [
            {tensor: values for tensor, values in (row | result).items() if tensor in still_needed}
            for row, result in zip(rows, results, strict=True)
        ]
        start = layer.index


def _scales(tensor: Tensor) -> Array:
    assert tensor.quantization is not None
    return np.array(tensor.quantization.scales)


def _response(weights: Array, mean_input: list[float], is_depthwise: bool) -> Array:
    """Returns each output channel's value before its bias, for an input that has the mean value at every position."""
    if is_depthwise:
        multiplier = weights.shape[3] // len(mean_input)
        return np.asarray(weights.sum((0, 1, 2), dtype=np.float64) * np.repeat(mean_input, multiplier))
    per_group = np.reshape(mean_input, (-1, weights.shape[-1]))
    grouped = weights.reshape(len(per_group), len(weights) // len(per_group), -1, weights.shape[-1])
    return np.asarray(np.einsum("gokc,gc->go", grouped, per_group).ravel())


def _needs_whole_model(node: Node) -> bool:
    has_special_input = any(tensor.is_variable or tensor.is_sparse for tensor in node.inputs)
    return bool(node.calls) or node.has_side_effects or has_special_input


def _mean_shift(layer: Node, outputs: list[Array], float_means: Array) -> Array:
    """Returns how far each channel's bias is too high, judging by the layer's integer outputs on each row."""
    scale, zero_point = layer.output.scale, layer.output.zero_point
    errors = (np.stack([channel_means(values) for values in outputs]) - zero_point) * scale - float_means
    shift = errors.mean(axis=0)
    # The estimate shrinks by as much as chance explains, so that a small number of rows adds no error of its own.
    shift *= np.maximum(1 - errors.var(axis=0) / len(errors) / np.maximum(shift**2, 1e-60), 0)
    if layer.activation == "NONE":
        return np.asarray(shift)
    active_share = np.mean([channel_means((values != zero_point).view(np.int8)) for values in outputs], axis=0)
    return np.asarray(shift / np.maximum(active_share, _MIN_ACTIVE_SHARE))


def _subtract(bias: Tensor, shift: Array) -> None:
    corrected = bias.values() - np.rint(shift / _scales(bias))
    bias.set_values(np.where(np.abs(corrected) < MAX_BIAS, corrected, bias.values()).astype(bias.dtype))


def _run_part(
    graph: Graph, subgraph: Subgraph, nodes: Sequence[Node], wanted: list[Tensor], rows: list[_Activations]
) -> list[_Activations]:
    inputs, outputs = by_index(inputs_of(nodes)), by_index(wanted)
    part = extract(graph, subgraph, nodes, inputs, outputs)
    # Dense tensors need nothing from their records in the file, and a search would spend much of its time copying them.
    for tensor in part.all_tensors():
        tensor.stored = None
    session = Session(part, PART)
    results = (session.run_raw({name: row[tensor] for name, tensor in inputs.items()}) for row in rows)
    return [{tensor: result[name] for name, tensor in outputs.items()} for result in results]
