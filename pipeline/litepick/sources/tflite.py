"""A .tflite as the source. It keeps its bytes, unless it needs a signature or other input shapes."""

import functools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.core.names import distinct
from litepick.records.rows import Row
from litepick.records.source import TensorSpec
from litepick.sources.base import refuse_text
from litepick.sources.missing_ops import CUSTOM_OPS_OF_XNNPACK
from litepick.sources.origin import Origin
from litepick.sources.signature import DEFAULT_SIGNATURE, choose_signature, signature_def
from litepick.tflite.graph import Tensor, read_graph
from litepick.tflite.identify import HEAD_BYTES, reject_non_tflite
from litepick.tflite.model_file import ModelFile
from litepick.tflite.session import Session


def recognizes(path: Path) -> bool:
    if path.is_file():
        with path.open("rb") as file:
            reject_non_tflite(file.read(HEAD_BYTES), str(path))
    return path.is_file()


def load(origin: Origin, settings: ModelSettings, scratch: Path) -> "TfliteModel":
    return TfliteModel(origin, settings)


def open_session(model: Path, signature: str) -> Session:
    """Some models run only with XNNPACK, and a few only without it."""
    threads = min(os.cpu_count() or 1, 4)
    try:
        return Session(model, signature, threads=threads)
    except (RuntimeError, ValueError):
        return Session(model, signature, threads=threads, xnnpack=False)


class TfliteModel:
    rescaled_inputs: Sequence[str] = ()
    runs_flex_ops = False

    def __init__(self, origin: Origin, settings: ModelSettings) -> None:
        graph = read_graph(origin.path)
        keys = sorted(graph.signatures, key=lambda key: graph.signatures[key].subgraph) or [DEFAULT_SIGNATURE]
        self.signature, self.warnings = choose_signature(keys, settings.signature, origin.label)
        self._path = origin.path
        self._signed = bool(graph.signatures)
        self._subgraph = graph.subgraph(self.signature if self._signed else None)
        self._tensors = (
            graph.signatures[self.signature].inputs if self._signed else _by_name(self._subgraph.inputs, "input")
        )
        outputs = graph.signatures[self.signature].outputs.values() if self._signed else self._subgraph.outputs
        takes, gives = set(self._tensors.values()), set(outputs)
        if not (gives and takes <= set(self._subgraph.inputs) and gives <= set(self._subgraph.outputs)):
            raise ModelError(f"{origin.label} has no outputs, or a signature that is not its own. Export it again.")
        self.inputs = [
            TensorSpec(name=name, shape=list(tensor.shape_signature or tensor.shape), dtype=tensor.dtype)
            for name, tensor in self._tensors.items()
        ]
        refuse_text(origin.label, self.inputs)

    def run(self, row: Row, *, keep_state: bool = False) -> Row:
        return self._session.run(row, keep_state=keep_state)

    @functools.cached_property
    def _session(self) -> Session:
        return open_session(self._written, self.signature)

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        self._written = path
        tensors = ((self._tensors[spec.name], spec.shape) for spec in inputs)
        new_shapes = {tensor.index: shape for tensor, shape in tensors if list(tensor.shape) != shape}
        if self._signed and not new_shapes:
            shutil.copyfile(self._path, path)
            return
        file = ModelFile.read(self._path)
        if not self._signed:
            named = (self._tensors, _by_name(self._subgraph.outputs, "output"))
            indices = [{name: tensor.index for name, tensor in tensors.items()} for tensors in named]
            file.tree.signatureDefs = [signature_def(self.signature, *indices)]
        if new_shapes:
            self._resize(file, new_shapes)
        file.write(path)

    def _resize(self, file: ModelFile, new_shapes: dict[int, list[int]]) -> None:
        """Stores the inner tensors' new shapes too, since coverage and compute are read from the file."""
        tensors: list[Any] = file.tree.subgraphs[self._subgraph.index].tensors
        for index, shape in new_shapes.items():
            tensors[index].shape, tensors[index].shapeSignature = shape, None
        # XNNPACK does not resize the tensors inside its partitions, so only a model that needs it gets it.
        needs_xnnpack = any(node.op in CUSTOM_OPS_OF_XNNPACK for node in self._subgraph.nodes)
        resolver = OpResolverType.AUTO if needs_xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        try:
            interpreter = Interpreter(model_content=file.to_bytes(), experimental_op_resolver_type=resolver)
            interpreter._interpreter.AllocateTensors(self._subgraph.index)
        except (RuntimeError, ValueError) as error:
            shapes = " and ".join(map(str, new_shapes.values()))
            raise ModelError(f"The model cannot take inputs of {shapes}: {error} Set model.shapes.") from error
        for index, tensor in enumerate(tensors):
            if tensor.shapeSignature and -1 in tensor.shapeSignature:
                tensor.shape = interpreter._get_tensor_details(index, self._subgraph.index)["shape"].tolist()


def _by_name(tensors: tuple[Tensor, ...], fallback: str) -> dict[str, Tensor]:
    return dict(zip(distinct(tensor.name or fallback for tensor in tensors), tensors, strict=True))
