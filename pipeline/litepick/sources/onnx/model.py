"""Presents an ONNX file as a `SourceModel`."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, ValueInfoProto, helper

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError, ModelError
from litepick.core.wording import short_reason
from litepick.records.roles import RoleName
from litepick.records.rows import Array, Row
from litepick.records.source import TensorSpec
from litepick.sources.base import refuse_text
from litepick.sources.child_process import ChildError, ChildProcess, ChildProgram
from litepick.sources.hub import is_hub_name
from litepick.sources.hub.onnx_files import is_multi_label, with_repository_card
from litepick.sources.narrowing import NARROWED, narrowed, narrowing_warnings
from litepick.sources.onnx import runtime
from litepick.sources.onnx.checks import check_graph
from litepick.sources.onnx.converter_input import converter_input
from litepick.sources.onnx.converter_output import restore_interface
from litepick.sources.onnx.dimensions import conflicting_sizes, input_shapes
from litepick.sources.onnx.float32 import HALF_TYPES, change_to_float32
from litepick.sources.onnx.installation import CONVERTER
from litepick.sources.onnx.metadata import read_card
from litepick.sources.onnx.reading import read_model
from litepick.sources.onnx.repairs import repair, store_true_shapes
from litepick.sources.origin import Origin
from litepick.sources.signature import DEFAULT_SIGNATURE, choose_signature
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import save_graph

ALSO_DEPENDS_ON = ("child/*.py",)  # for the stages' fingerprints

_ONNX2TF = ChildProgram(
    Path(__file__).with_name("child"),
    library="onnx2tf",
    requirement=CONVERTER,
    not_installed="This environment's onnx2tf does not start ({cause}). Install it in an environment of its own, "
    "and set model.python to that.",
)
_REFUSED_NODE = re.compile(r"op=(?P<op>\w+) node=(?P<layer>.*?) reason_code=\w+ message=(?P<reason>.*)")


class OnnxModel:
    rescaled_inputs: Sequence[str] = ()
    runs_flex_ops = True

    def __init__(self, origin: Origin, settings: ModelSettings) -> None:
        self._label, self._python = origin.label, settings.python
        self.signature, self.warnings = choose_signature([DEFAULT_SIGNATURE], settings.signature, origin.label)
        self._model = read_model(origin.path, origin.label)
        graph = self._model.graph
        check_graph(graph, origin.label)
        # With its own rounding in the answers, a half-precision model would make a right conversion look wrong.
        if change_to_float32(graph, HALF_TYPES):
            self.warnings.append(
                f"{origin.label} has 16-bit floats. It is converted and judged in float32, with the same weights, "
                "and the shipped files take and return float32."
            )
        is_from_hub = is_hub_name(settings.path)
        roles = _score_each_label(graph) if is_from_hub and is_multi_label(origin.path.parent, origin.label) else {}
        try:
            self._runtime = runtime.Runtime(self._model)
        except runtime.RuntimeFailed as error:
            raise ModelError(f"ONNX Runtime cannot load {origin.label}: {error}. Export it again.") from error
        dtypes = {value.name: _dtype(value) for value in (*graph.input, *graph.output)}
        self.inputs = [
            TensorSpec(name=name, shape=shape, dtype=NARROWED.get(dtypes[name], dtypes[name]))
            for name, shape in input_shapes(graph.input, settings.shapes).items()
        ]
        refuse_text(origin.label, self.inputs)
        self.warnings += narrowing_warnings(dtypes, "the ONNX model")
        output_shapes = [[size.dim_value for size in value.type.tensor_type.shape.dim] for value in graph.output]
        self.card = read_card(origin.path, output_shapes).model_copy(update={"roles": roles})
        if is_from_hub:
            input_names = [spec.name for spec in self.inputs]
            self.card = with_repository_card(self.card, origin.path.parent, origin.label, input_names)

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        self._check_sizes(inputs)
        copy = scratch.absolute() / "copy.onnx"
        onnx.save(converter_input(self._model, inputs), copy)
        converter = ChildProcess(_ONNX2TF, self._python)
        try:
            converted, shapes, has_fixed_shapes = converter.call("convert", str(copy), str(copy.with_name("onnx2tf")))
        except ChildError as error:
            raise self._unconvertible(str(error)) from error
        graph = read_graph(Path(converted))
        repair(graph)
        self._refuse_lost_tensors(graph)
        if has_fixed_shapes:
            store_true_shapes(graph)
        output_names = (value.name for value in self._model.graph.output)
        restore_interface(graph, self.signature, inputs, dict(zip(output_names, shapes, strict=True)))
        graph.subgraph().drop_unused_tensors()
        save_graph(graph, path)

    def run(self, row: Row, *, keep_state: bool = False) -> Row:
        try:
            return {name: narrowed(values) for name, values in self._runtime.run(row).items()}
        except runtime.RuntimeFailed as error:
            raise ModelError(
                f"ONNX Runtime cannot run {self._label} on a sample: {error}. Check the samples."
            ) from error

    def intermediates(self, row: Row) -> list[tuple[str, Array]]:
        return runtime.intermediates(self._model, row)

    def _check_sizes(self, inputs: list[TensorSpec]) -> None:
        """Refuses different sizes for one named dimension, unless the model runs with them.

        Some exports give one name to dimensions that have nothing to do with each other.
        """
        if conflict := conflicting_sizes(self._model.graph.input, {spec.name: spec.shape for spec in inputs}):
            try:
                self._runtime.run({spec.name: np.zeros(spec.shape) for spec in inputs})
            except runtime.RuntimeFailed as error:
                raise ConfigError(f"{conflict} Give it one size in model.shapes, or in the samples.") from error
            self.warnings.append(f"{conflict} The model runs with those sizes, so they are used.")

    def _refuse_lost_tensors(self, graph: Graph) -> None:
        """Refuses a file in which a loop reads a tensor that nothing writes, since no runtime could run it."""
        for body in graph.subgraphs[1:]:
            for tensor in (tensor for node in body.nodes for tensor in node.inputs if tensor):
                if not (tensor.is_constant or tensor in body.inputs or tensor in body.producers):
                    raise ModelError(
                        f"onnx2tf cannot convert a loop of {self._label} that reads {tensor.name!r} from outside. "
                        "Give the loop a fixed number of steps, or export one step and run the loop in the app."
                    )

    def _unconvertible(self, error: str) -> ModelError:
        refused = _REFUSED_NODE.search(error)
        reason = short_reason(refused["reason"] if refused else error.partition("\n")[0])
        if refused:
            return ModelError(
                f"onnx2tf cannot convert the {refused['op']} in the layer {refused['layer']!r} of {self._label}: "
                f"{reason}. Write that part with other ops, or move it into the app."
            )
        return ModelError(f"onnx2tf cannot convert {self._label}: {reason}. The log has the converter's own words.")


def _score_each_label(graph: GraphProto) -> dict[str, RoleName]:
    """Replaces the output `logits` with its sigmoid, as for a model of transformers. Returns the new output's role."""
    for value in graph.output:
        if value.name == "logits":
            value.name = "scores"
            graph.node.append(helper.make_node("Sigmoid", ["logits"], [value.name], value.name))
            return {value.name: "classes"}
    return {}


def _dtype(value: ValueInfoProto) -> str:
    element_type = value.type.tensor_type.elem_type
    return "string" if element_type == TensorProto.STRING else str(helper.tensor_dtype_to_np_dtype(element_type).name)
