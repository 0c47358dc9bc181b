"""Presents a Keras model or a SavedModel as a `SourceModel`."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.core.wording import listed
from litepick.records.card import NO_CARD
from litepick.records.rows import Array, Row
from litepick.records.source import TensorSpec
from litepick.sources.base import refuse_stored_code
from litepick.sources.conversion_check import find_fault
from litepick.sources.missing_ops import require_ops
from litepick.sources.tensorflow.converter import Signature, convert, is_quantization_aware
from litepick.sources.tensorflow.detection import COMBINED_SUPPRESSION_OP, combined_detector
from litepick.sources.tensorflow.lowering import lower
from litepick.sources.tensorflow.rebuild import Function
from litepick.sources.tensorflow.reference import Reference
from litepick.sources.tensorflow.rescaling import rescaled_inputs
from litepick.sources.tensorflow.traced import Call, Traced, layer_of, layers_by_op, nodes_of

OPS_THAT_RUN_CODE = {"PyFunc", "PyFuncStateless", "EagerPyFunc", "ReadFile", "WriteFile", "MatchingFiles"}
# Every SavedModel has these in the functions that save its variables, but no signature needs them.
_CHECKPOINT_OPS = {"Save", "SaveSlices", "SaveV2", "MergeV2Checkpoints"}


class Entry(NamedTuple):
    """The inputs of one signature, and the ways to call it."""

    inputs: list[TensorSpec]  # -1 where a dimension is open
    call: Call  # the function that the converter gets
    untouched: Call | None = None  # the model as it was saved, if `call` is not that


@dataclass
class TensorFlowModel:
    label: str
    settings: ModelSettings
    signature: str
    inputs: list[TensorSpec]
    call: Call
    attributes: list[Any]  # keeps the model's variables alive; its lookup tables are among these
    warnings: list[str]
    untouched: Call | None = None  # as in `Entry`
    finish: Callable[[Path], None] | None = None  # edits the converted file
    other_signatures: dict[str, Callable[[], Entry]] = field(default_factory=dict)
    rescaled_inputs: Sequence[str] = ()
    card = NO_CARD
    runs_flex_ops = True

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        self._traced = self._trace(self.call, inputs)
        self.rescaled_inputs = rescaled_inputs(self._traced)
        if COMBINED_SUPPRESSION_OP in self._traced.ops:
            detector = combined_detector(self._traced.function, self._traced.output_names)
            self.card = self.card.model_copy(update={"detector": detector})
        self._references = {self.signature: _reference(self._traced, self.untouched, inputs)}
        others = self._trace_others(inputs)
        try:
            function = self._write(others, scratch, path)
        except ModelError as error:
            if not others or self.settings.keep_signatures is not None:
                raise
            function = self._write({}, scratch, path)
            self._leave_out(others, error)
        else:
            if others:
                self.warnings.append(
                    f"The file's other signatures ({listed(map(repr, others))}) are checked only in float, on "
                    "generated inputs. Set model.keep_signatures=[] to leave them out."
                )
        if self.finish:
            self.finish(path)
        self.warnings += _describe_changes(self._traced, function)

    def run(self, row: Row, keep_state: bool = False) -> Row:
        return self._references[self.signature].run(row, keep_state)

    def intermediates(self, row: Row) -> list[tuple[str, Array]]:
        return self._traced.intermediates(row)

    def _trace(self, call: Call, inputs: list[TensorSpec]) -> Traced:
        traced = Traced(call, inputs)
        if not self.settings.allow_stored_code:
            refuse_ops_that_run_code(self.label, traced.ops & (OPS_THAT_RUN_CODE | _CHECKPOINT_OPS))
        for name, tensor in zip(traced.output_names, traced.function.outputs, strict=True):
            if tensor.dtype == tf.string:
                raise ModelError(
                    f"The output {name!r} is text, which cannot be judged. End the model before the layer that makes "
                    "the text, and give the class names in model.labels."
                )
        return traced

    def _trace_others(self, inputs: list[TensorSpec]) -> dict[str, Traced]:
        others = {}
        for key, load in self.other_signatures.items():
            try:
                entry = load()
                specs = [_fixed_like(spec, inputs, self.settings.batch) for spec in entry.inputs]
                traced = self._trace(entry.call, specs)
                # Its writes would turn the weights of the judged signature into variables.
                is_optional = self.settings.keep_signatures is None
                if is_optional and traced.writes_variables and not self._traced.writes_variables:
                    raise ModelError("It changes the model's variables.")
                others[key] = traced
                self._references[key] = _reference(traced, entry.untouched, specs)
            except ModelError as error:
                if self.settings.keep_signatures is not None:
                    raise ModelError(f"model.keep_signatures: {key!r} cannot be kept. {error}") from error
                self._leave_out([key], error)
        return others

    def _leave_out(self, keys: Iterable[str], error: ModelError) -> None:
        self.warnings.append(f"Left out of the file (see model.keep_signatures): {listed(map(repr, keys))}. {error}")

    def _write(self, others: dict[str, Traced], scratch: Path, path: Path) -> Function:
        """Returns the function that the judged signature was converted from."""
        traces = {self.signature: self._traced, **others}
        signatures = []
        for key, traced in traces.items():
            function = lower(traced, [other for other in traces.values() if other is not traced])
            signatures.append(Signature(key, function, traced.input_names, traced.output_names))
        variables = [variable for traced in traces.values() for variable in traced.variables]
        convert(signatures, variables, self.attributes, Path(tempfile.mkdtemp(dir=scratch)), path)
        nodes = [node for signature in signatures for node in nodes_of(signature.function)]
        # A file with Flex ops cannot be checked, so they are not allowed along with signatures that nobody asked for.
        allow_flex = self.settings.allow_flex and not (others and self.settings.keep_signatures is None)
        flex_ops = require_ops(path, self.label, allow_flex=allow_flex, layers=layers_by_op(nodes))
        for key, traced in () if flex_ops or is_quantization_aware(nodes) else others.items():
            row = _generated_row(traced)
            if fault := find_fault(traced, path, key, [(row, self._references[key].run(row))]):
                raise ModelError(fault)
            traced.reset()
        return signatures[0].function


def refuse_ops_that_run_code(label: str, ops: set[str]) -> None:
    refuse_stored_code(label, (f"the TensorFlow op {op}" for op in sorted(ops)))


def _reference(converted: Traced, untouched: Call | None, inputs: list[TensorSpec]) -> Reference:
    return Reference(Traced(untouched, inputs) if untouched else converted, converted)


def _fixed_like(spec: TensorSpec, judged: list[TensorSpec], batch: int) -> TensorSpec:
    """Returns the input with every dimension fixed.

    An open dimension takes its size from the judged signature's input of the same name.
    """
    if spec.dtype == "string":
        raise ModelError(f"Its input {spec.name!r} is text.")
    judged_shape = next(
        (other.shape for other in judged if other.name == spec.name and len(other.shape) == len(spec.shape)), []
    )
    sizes = judged_shape or [batch, *[-1] * len(spec.shape)]
    shape = [given if size == -1 else size for size, given in zip(spec.shape, sizes, strict=False)]
    if -1 in shape:
        raise ModelError(f"Its input {spec.name!r} is {shape}, where -1 may be any size. Save it with a fixed shape.")
    return spec.model_copy(update={"shape": shape})


def _generated_row(traced: Traced) -> Row:
    """Draws values from 0 to 1. An integer input then gets 0, which is always a valid index."""
    random = np.random.default_rng(0)
    specs = zip(traced.input_names, traced.function.structured_input_signature[0], strict=True)
    return {name: random.random(tuple(spec.shape)).astype(spec.dtype.as_numpy_dtype) for name, spec in specs}


def _describe_changes(traced: Traced, converted: Function) -> Iterable[str]:
    names = traced.output_names
    if traced.half_types:
        types = listed(dtype.name for dtype in traced.half_types)
        yield f"The model uses {types}. It was converted in float32."
    for padding, count in zip(traced.paddings, names[len(names) - len(traced.paddings) :], strict=True):
        yield (
            f"The layer {layer_of(padding.selector)!r} keeps a varying number of rows, so "
            f"{listed(repr(names[index]) for index in padding.axes)} got zeros up to {padding.size} rows. "
            f"The new output {count!r} says how many are real."
        )
    if random := [node for node in nodes_of(converted) if "Random" in node.op]:
        yield (
            f"The model draws random numbers even at inference, in {layer_of(random[0].name)!r}. "
            "Look for a layer called with training=True."
        )
