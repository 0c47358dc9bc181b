"""Loads a .tflite as the source. Its bytes stay the same, unless it needs a signature, other shapes or a mended op."""

import functools
import shutil
from collections.abc import Sequence
from pathlib import Path

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.core.model_files import read_head
from litepick.core.model_formats import reject_other_formats
from litepick.core.names import distinct
from litepick.records.card import ModelCard
from litepick.records.rows import Row
from litepick.records.sound import Sound
from litepick.records.source import TensorSpec
from litepick.sources.base import refuse_text
from litepick.sources.missing_ops import CUSTOM_OPS_OF_XNNPACK
from litepick.sources.origin import Origin
from litepick.sources.signature import DEFAULT_SIGNATURE, choose_signature
from litepick.tflite.detection_op import add_empty_classes, may_skip_a_class
from litepick.tflite.graph import Signature
from litepick.tflite.metadata import stated_sound_rate
from litepick.tflite.reader import read_graph, reject_non_tflite
from litepick.tflite.session import RUNTIME_ERRORS, Session, infer_shapes, open_session
from litepick.tflite.tensor import Shape, Tensor
from litepick.tflite.writer import save_graph


def recognizes(path: Path) -> bool:
    if path.is_file():
        reject_other_formats(path)
        reject_non_tflite(read_head(path), str(path))
    return path.is_file()


def load(origin: Origin, settings: ModelSettings, scratch: Path) -> "TfliteModel":
    return TfliteModel(origin, settings)


class TfliteModel:
    rescaled_inputs: Sequence[str] = ()
    runs_flex_ops = False

    def __init__(self, origin: Origin, settings: ModelSettings) -> None:
        self._graph = graph = read_graph(origin.path)
        keys = sorted(graph.signatures, key=lambda key: graph.signatures[key].subgraph) or [DEFAULT_SIGNATURE]
        self.signature, self.warnings = choose_signature(keys, settings.signature, origin.label)
        self._path = origin.path
        self._signed = bool(graph.signatures)
        self._subgraph = graph.subgraph(self.signature if self._signed else None)
        self._tensors = (
            graph.signatures[self.signature].inputs if self._signed else _by_name(self._subgraph.inputs, "input")
        )
        outputs = graph.signatures[self.signature].outputs.values() if self._signed else self._subgraph.outputs
        input_tensors, output_tensors = set(self._tensors.values()), set(outputs)
        if not (
            output_tensors
            and input_tensors <= set(self._subgraph.inputs)
            and output_tensors <= set(self._subgraph.outputs)
        ):
            raise ModelError(f"{origin.label} has no outputs, or a signature that is not its own. Export it again.")
        self.inputs = [
            TensorSpec(name=name, shape=list(tensor.shape_signature or tensor.shape), dtype=tensor.dtype)
            for name, tensor in self._tensors.items()
        ]
        refuse_text(origin.label, self.inputs)
        rate = stated_sound_rate(graph, self._subgraph.index)
        self.card = ModelCard(sound=Sound(rate=rate) if rate else None)

    def run(self, row: Row, *, keep_state: bool = False) -> Row:
        return self._session.run(row, keep_state=keep_state)

    @functools.cached_property
    def _session(self) -> Session:
        return open_session(self._written, self.signature)

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        self._written = path
        shapes = {self._tensors[spec.name]: tuple(spec.shape) for spec in inputs}
        new_shapes = {tensor: shape for tensor, shape in shapes.items() if tensor.shape != shape}
        faulty = [(part, node) for part in self._graph.subgraphs for node in part.nodes if may_skip_a_class(node)]
        if self._signed and not new_shapes and not faulty:
            shutil.copyfile(self._path, path)
            return
        if not self._signed:
            outputs = _by_name(self._subgraph.outputs, "output")
            self._graph.signatures[self.signature] = Signature(self.signature, 0, self._tensors, outputs)
        if new_shapes:
            self._resize(new_shapes)
        for subgraph, node in faulty:
            add_empty_classes(subgraph, node)
        save_graph(self._graph, path)

    def _resize(self, new_shapes: dict[Tensor, Shape]) -> None:
        """Stores the inner tensors' new shapes too, since coverage and compute are read from the file."""
        for tensor, shape in new_shapes.items():
            tensor.shape = tensor.shape_signature = shape
        # XNNPACK does not resize the tensors inside its partitions, so only a model that needs it gets it.
        needs_xnnpack = any(node.op in CUSTOM_OPS_OF_XNNPACK for node in self._subgraph.nodes)
        try:
            inner_shapes = infer_shapes(self._graph, self._subgraph, xnnpack=needs_xnnpack)
        except RUNTIME_ERRORS as error:
            shapes = " and ".join(str(list(shape)) for shape in new_shapes.values())
            raise ModelError(f"The model cannot take inputs of {shapes}: {error} Set model.shapes.") from error
        for tensor, shape in inner_shapes.items():
            tensor.shape = shape


def _by_name(tensors: tuple[Tensor, ...], fallback: str) -> dict[str, Tensor]:
    return dict(zip(distinct(tensor.name or fallback for tensor in tensors), tensors, strict=True))
