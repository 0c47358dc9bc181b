"""Takes out of each layer's bias the drift that its mean output shows in the integer model, from the first to the last.

This is empirical bias correction (Nagel et al., 2019). It sees what no formula over the weights does: a ReLU turns the
noise of earlier layers into a shift. Each correction changes what the next layer reads, so the model runs in pieces.
"""

import copy
from collections.abc import Collection
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from litepick.records.rows import Array
from litepick.tflite.graph import Node
from litepick.tflite.model_file import ModelFile
from litepick.tflite.tree import ABSENT, add_buffer, values
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.observation import Observation, channel_means

Tensors = dict[int, Array]

# A bias moves the mean only where the ReLU is open. A channel that is seldom open is not chased further than this.
_MIN_OPEN_SHARE = 0.2


def correct_drift(tree: Any, model: FloatModel, nodes: Collection[int], seen: Observation) -> None:
    """It stops at the first loop or state, and at a piece that does not run: the check stage reports those."""
    main, subgraph = model.main, tree.subgraphs[model.main.index]
    end = next((node.index for node in main.nodes if _needs_whole_model(node)), len(main.nodes))
    layers = {
        node.output.index: node
        for node in seen.output_means
        if node.index in nodes and node.index < end and len(main.consumers[node.input(2)]) == 1
    }
    names = model.graph.signatures[model.signature].inputs
    rows = [{tensor.index: np.asarray(row[name]) for name, tensor in names.items()} for row in seen.rows]
    last_read = {index: position for position, each in enumerate(subgraph.operators) for index in each.inputs}
    start = 0
    for position, operator in enumerate(subgraph.operators):
        if not operator.outputs or (node := layers.get(operator.outputs[0])) is None:
            continue
        # From the last layer, now corrected, to this one.
        piece = subgraph.operators[start : position + 1]
        wanted = [index for each in piece[:-1] for index in each.outputs if last_read.get(index, -1) >= position]
        try:
            results = _run(tree, subgraph, piece, [*wanted, node.output.index], rows)
        except (RuntimeError, ValueError):
            return
        outputs = [result.pop(node.output.index) for result in results]
        _correct(tree, subgraph, operator, _drift(node, subgraph.tensors[node.output.index], outputs, seen))
        rows = [
            {index: data for index, data in (row | result).items() if last_read.get(index, -1) >= position}
            for row, result in zip(rows, results, strict=True)
        ]
        start = position


def _needs_whole_model(node: Node) -> bool:
    return bool(node.calls) or node.has_side_effects or any(each.is_variable or each.is_sparse for each in node.inputs)


def _drift(node: Node, stored: Any, outputs: list[Array], seen: Observation) -> Array:
    scale, zero = float(stored.quantization.scale[0]), int(stored.quantization.zeroPoint[0])
    gaps = (np.stack([channel_means(each) for each in outputs]) - zero) * scale - seen.output_means[node]
    drift = gaps.mean(axis=0)
    # Shrunk by as much as chance explains, so that a few rows add no error of their own.
    drift *= np.maximum(1 - gaps.var(axis=0) / len(gaps) / np.maximum(drift**2, 1e-60), 0)
    if node.activation == "NONE":
        return np.asarray(drift)
    open_share = np.mean([channel_means((each != zero).view(np.int8)) for each in outputs], axis=0)
    return np.asarray(drift / np.maximum(open_share, _MIN_OPEN_SHARE))


def _correct(tree: Any, subgraph: Any, operator: Any, drift: Array) -> None:
    bias = subgraph.tensors[operator.inputs[2]]
    stored = values(tree, bias)
    corrected = stored - np.rint(drift / bias.quantization.scale)
    bias.buffer = add_buffer(tree, np.where(np.abs(corrected) < 2**30, corrected, stored).astype(stored.dtype))


def _run(tree: Any, subgraph: Any, operators: list[Any], wanted: list[int], rows: list[Tensors]) -> list[Tensors]:
    """Runs these operators as a model of their own."""
    used = sorted({index for each in operators for index in (*each.inputs, *each.outputs)} - {ABSENT})
    given, place = [index for index in used if index in rows[0]], {old: new for new, old in enumerate(used)}
    piece = schema.SubGraphT([copy.copy(subgraph.tensors[index]) for index in used], operators=[])
    piece.inputs, piece.outputs = [place[index] for index in given], [place[index] for index in wanted]
    for operator in map(copy.copy, operators):
        operator.inputs = [place.get(index, ABSENT) for index in operator.inputs]
        operator.outputs = [place[index] for index in operator.outputs]
        piece.operators.append(operator)
    buffers = [schema.BufferT(), *(tree.buffers[tensor.buffer] for tensor in piece.tensors)]
    for number, tensor in enumerate(piece.tensors, 1):
        tensor.buffer = number if tensor.buffer else 0
    content = ModelFile(schema.ModelT(tree.version, tree.operatorCodes, [piece], buffers=buffers)).to_bytes()
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    results = []
    for row in rows:
        for index in given:
            interpreter.set_tensor(place[index], row[index])
        interpreter.invoke()
        results.append({index: interpreter.get_tensor(place[index]) for index in wanted})
    return results
