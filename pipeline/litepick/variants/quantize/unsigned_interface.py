"""uint8 inputs and outputs in place of int8 ones, for which TensorFlowLiteSwift has no type."""

import copy
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from litepick.core.layout import ArtifactFolder
from litepick.records.artifact import Artifact
from litepick.records.prepared import PreparedSource
from litepick.tflite.model_file import ModelFile
from litepick.tflite.reader import read_graph
from litepick.tflite.tree import code_for, compact, editable, set_interface, stamp_versions
from litepick.variants.parents import Parent, Skipped, record
from litepick.variants.quantize.describe import describe


def uint8_twin(name: str, parent: Parent, prepared: PreparedSource, folder: Path) -> Artifact:
    """Each uint8 value is the int8 one plus 128, with the same scale, so the answers are exactly the same."""

    def make() -> Artifact:
        file = folder / f"{prepared.source.name}_{name}.tflite"
        folder.mkdir(parents=True, exist_ok=True)
        _write(parent.model, prepared.source.main_entry_point.signature, file)
        return describe(name, file, prepared.source.main_entry_point)

    return record(name, "tflite", parent, ArtifactFolder(folder), make)


def _write(model: Path, signature: str, path: Path) -> None:
    file = ModelFile.read(model)
    tree, number = editable(file.tree), read_graph(model).signatures[signature].subgraph
    subgraph = tree.subgraphs[number]
    outer = {}
    for index in dict.fromkeys([*subgraph.inputs, *subgraph.outputs]):
        if subgraph.tensors[index].type == schema.TensorType.INT8:
            outer[index] = len(subgraph.tensors)
            subgraph.tensors.append(_as_uint8(subgraph.tensors[index]))
            subgraph.tensors[index].name += b"_int8"
            if index in subgraph.inputs:
                subgraph.operators.insert(0, _conversion(tree, outer[index], index))
            else:
                subgraph.operators.append(_conversion(tree, index, outer[index]))
    set_interface(tree, number, lambda index: outer.get(index, index))
    stamp_versions(tree)
    compact(tree)
    ModelFile(tree, file.attachments).write(path)


def _as_uint8(tensor: Any) -> Any:
    if tensor.quantization is None or tensor.quantization.scale is None or len(tensor.quantization.scale) != 1:
        raise Skipped(f"The int8 tensor {tensor.name.decode()!r} has no single scale, so it has no uint8 form.")
    unsigned = copy.copy(tensor)
    unsigned.type, unsigned.buffer, unsigned.quantization = schema.TensorType.UINT8, 0, copy.copy(tensor.quantization)
    unsigned.quantization.zeroPoint = [int(tensor.quantization.zeroPoint[0]) + 128]
    return unsigned


def _conversion(tree: Any, source: int, result: int) -> Any:
    return schema.OperatorT(code_for(tree, "QUANTIZE"), inputs=[source], outputs=[result])
