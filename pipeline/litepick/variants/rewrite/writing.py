"""Puts drafts back into their file. What no rule touched stays as it was, and weights are shared, not copied."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as fb

from litepick.tflite import schema
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.model_file import ModelFile
from litepick.tflite.tensor import Tensor
from litepick.tflite.tree import add_buffer, code_for, compact, drop_unused_tensors, editable
from litepick.tflite.versions import runtime_needed
from litepick.variants.rewrite.axes import REDUCTIONS
from litepick.variants.rewrite.constants import NEW, values
from litepick.variants.rewrite.draft import Draft, Step

_TABLES = {name.lower(): name for name in vars(fb.BuiltinOptions)}
_SHARED_TABLES = {"AVERAGE_POOL_2D": "pool2d", "MAX_POOL_2D": "pool2d", **dict.fromkeys(REDUCTIONS.split(), "reducer")}


def write(path: Path, graph: Graph, drafts: Mapping[int, Draft]) -> ModelFile:
    """`graph` was read from `path`. `drafts` are by the index of their subgraph."""
    file = ModelFile.read(path)
    tree = editable(file.tree)
    for index, draft in drafts.items():
        writer = _SubgraphWriter(tree, graph.subgraphs[index])
        tree.subgraphs[index].operators = [writer.operator(step) for step in draft.order()]
        drop_unused_tensors(tree, index)
    nodes = (
        node for one in graph.subgraphs for node in (drafts[one.index].steps if one.index in drafts else one.nodes)
    )
    needed = runtime_needed(list(nodes))
    for entry in tree.metadata:
        if entry.name == b"min_runtime_version":
            entry.buffer = add_buffer(tree, needed.encode().ljust(16, b"\0"))
    compact(tree)
    return ModelFile(tree, file.attachments)


class _SubgraphWriter:
    def __init__(self, tree: Any, source: Subgraph) -> None:
        self._tree = tree
        self._source = source
        self._interface = set(source.outputs)
        self._tensors = tree.subgraphs[source.index].tensors
        self._operators = tree.subgraphs[source.index].operators
        self._added: dict[Tensor, int] = {}

    def operator(self, step: Step) -> Any:
        origin = self._source.nodes[step.origin]
        # A copy keeps the options that litepick does not read.
        operator = copy.copy(self._operators[step.origin]) if step.op == origin.op else fb.OperatorT()
        if not step.is_original:
            operator.opcodeIndex = code_for(self._tree, step.op, step.version)
            _set_options(operator, step)
        operator.inputs = [self._index(x, origin) for x in step.inputs]
        operator.outputs = [self._index(x, origin) for x in step.outputs]
        for x in step.outputs:
            if x.index != NEW and x not in self._interface and self._source.producers[x] is not origin:
                self._tensors[x.index].name = _name(origin, x.name)
        return operator

    def _index(self, x: Tensor, origin: Node) -> int:
        if x.index != NEW:
            return x.index
        if x not in self._added:
            self._added[x] = len(self._tensors)
            # Rearranged weights keep their name, which may be all that tells their layer.
            name = x.name.encode() or _name(origin, f"rewritten_{len(self._added)}")
            self._tensors.append(self._tensor(x, name))
        return self._added[x]

    def _tensor(self, x: Tensor, name: bytes) -> Any:
        tensor = fb.TensorT(shape=list(x.shape), type=getattr(fb.TensorType, x.dtype.upper()), name=name, hasRank=True)
        if -1 in x.shape_signature:
            tensor.shapeSignature = list(x.shape_signature)
        if x.is_constant:
            tensor.buffer = add_buffer(self._tree, np.ascontiguousarray(values(x)).reshape(-1))
        if x.quantization:
            scales, zero_points, axis = x.quantization
            tensor.quantization = fb.QuantizationParametersT(
                scale=list(scales), zeroPoint=list(zero_points), quantizedDimension=axis
            )
        return tensor


def _name(origin: Node, suffix: str) -> bytes:
    """The converter joins the names of fused layers with semicolons, and the first one counts as the layer's."""
    return f"{origin.output.name};{suffix}".encode()


def _set_options(operator: Any, step: Step) -> None:
    if not step.options:
        return
    if operator.builtinOptions is None:
        stem = "l2norm" if step.op == "L2_NORMALIZATION" else _SHARED_TABLES.get(step.op, step.op.replace("_", ""))
        table = _TABLES[f"{stem}options".lower()]
        operator.builtinOptionsType = getattr(fb.BuiltinOptions, table)
        operator.builtinOptions = getattr(fb, f"{table}T")()
    operator.builtinOptions = copy.copy(operator.builtinOptions)
    for option in schema.OPTIONS[step.op]:
        value = step.options[option.name]
        first, *rest = option.name.split("_")
        if option.choices:
            value = next(code for code, name in option.choices.items() if name == value)
        setattr(
            operator.builtinOptions,
            first + "".join(map(str.title, rest)),
            list(value) if option.code == "*i" else value,
        )
