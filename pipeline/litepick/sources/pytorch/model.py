"""Presents a .pt2 as a `SourceModel`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.core.wording import listed, short_reason
from litepick.records.card import NO_CARD
from litepick.records.rows import Array, Row
from litepick.records.source import TensorSpec
from litepick.sources.child_process import ChildError, ChildProcess, ChildProgram, from_packed, to_packed
from litepick.sources.converted_names import rename_interface
from litepick.sources.narrowing import NARROWED, narrowed, narrowing_warnings
from litepick.sources.origin import Origin
from litepick.sources.pytorch.archive import Archive, reading
from litepick.sources.pytorch.checks import check_program, check_shapes, unconvertible
from litepick.sources.pytorch.flatten import flat_program, ops_tagged_in
from litepick.sources.pytorch.float_interface import use_float_interface
from litepick.sources.pytorch.recurrent_loops import write_recurrent_loops
from litepick.sources.pytorch.stored_code import code_in_archive
from litepick.sources.pytorch.tensor_names import name_tensors
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import save_graph

ALSO_DEPENDS_ON = ("child/**/*.py",)  # for the stages' fingerprints

_PYTORCH = ChildProgram(
    Path(__file__).with_name("child"),
    library="PyTorch",
    requirement="litert-torch",
    not_installed="A .pt2 needs PyTorch and litert-torch ({cause}). Run `pip install 'litepick[torch]'`, "
    "or set model.python to the Python of an environment that has both.",
)


def start_converter(python: str | None) -> ChildProcess:
    """Returns at once. The process spends its first seconds on imports, so start it before it is needed."""
    return ChildProcess(_PYTORCH, python)


class TorchModel:
    rescaled_inputs: Sequence[str] = ()
    card = NO_CARD
    runs_flex_ops = True

    def __init__(
        self, origin: Origin, settings: ModelSettings, scratch: Path, converter: ChildProcess | None = None
    ) -> None:
        """`converter` is an unused process from `start_converter`. Without one, `write_float` starts its own."""
        archive = Archive(origin.path, origin.label, settings.signature)
        self._label, self._program = origin.label, archive.program
        copy = scratch / "checked.pt2"
        with reading(origin.label):
            self.warnings = archive.warnings + check_program(self._program, origin.label)
            if not settings.allow_stored_code and (code := list(dict.fromkeys(code_in_archive(archive)))):
                raise ModelError(
                    f"{origin.label} would run code that it holds or names: {listed(code)}. "
                    "Export a model of plain tensors or, if you trust the file, set model.allow_stored_code=true."
                )
            archive.write_copy(copy, flat_program(self._program))
        self.signature = archive.signature
        self.inputs = [
            TensorSpec(
                name=value.name,
                shape=[size if isinstance(size, int) else -1 for size in value.sizes],
                dtype=NARROWED.get(value.dtype, value.dtype),
            )
            for value in self._program.inputs
        ]
        dtypes = {value.name: value.dtype for value in self._program.inputs + self._program.outputs}
        self.warnings += narrowing_warnings(dtypes, "PyTorch")
        self._copy, self._python, self._started = copy, settings.python, converter

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        program, shapes = self._program, {spec.name: spec.shape for spec in inputs}
        self.warnings += check_shapes(program, shapes)
        self._torch = self._started or start_converter(self._python)
        try:
            self._torch.call("load", str(self._copy.absolute()))
        except ChildError as error:
            raise ModelError(
                f"PyTorch cannot load {self._label}: {_reason(error)}. It was saved by PyTorch "
                f"{program.document.get('torch_version')}; convert it with that version or a later one."
            ) from error
        converted = scratch / "converted.tflite"
        try:
            examples = [(value.dtype, shapes[value.name]) for value in program.inputs]
            self._torch.call("convert", examples, str(converted.absolute()))
        except ChildError as error:
            if "float64" in (value.dtype for value in program.inputs) and "f64" in str(error):
                raise ModelError(
                    f"{self._label} computes in float64, in which some of its ops do not convert ({_reason(error)}). "
                    "Export `model.float()` with float32 inputs."
                ) from error
            if ops := ops_tagged_in(str(error), program):
                raise unconvertible(self._label, ops, _reason(error)) from error
            raise ModelError(
                f"litert-torch cannot convert {self._label}: {_reason(error)}. The log has the converter's own words."
            ) from error
        graph = read_graph(converted)
        use_float_interface(graph)
        write_recurrent_loops(graph)
        name_tensors(graph, program)
        input_names = {value.name: f"args_{index}" for index, value in enumerate(program.inputs)}
        output_names = {value.name: f"output_{index}" for index, value in enumerate(program.outputs)}
        (signature,) = graph.signatures.values()
        graph.signatures = {
            self.signature: rename_interface(graph, signature, self.signature, input_names, output_names)
        }
        save_graph(graph, path)

    def run(self, row: Row, *, keep_state: bool = False) -> Row:
        outputs, written = self._call_on_row("run", row)
        if written:
            raise ModelError(
                f"{self._label} keeps state between calls in {listed([repr(name) for name in written])}, which the "
                "converter would freeze. Take the state as an input, and return its new value."
            )
        return {
            value.name: narrowed(from_packed(output))
            for value, output in zip(self._program.outputs, outputs, strict=True)
        }

    def intermediates(self, row: Row) -> list[tuple[str, Array]]:
        """Returns the tensors inside the model, once for each module that reads them. See `HasIntermediates`."""
        tensors: list[tuple[str, Array]] = []
        for tags, packed in self._call_on_row("intermediates", row):
            values = from_packed(packed)
            readers = dict.fromkeys(op.module or op.name for op in ops_tagged_in(" ".join(tags), self._program))
            tensors += ((reader, values) for reader in readers)
        return tensors

    def _call_on_row(self, method: str, row: Row) -> Any:
        arrays = [np.asarray(row[value.name], value.dtype) for value in self._program.inputs]
        try:
            return self._torch.call(method, list(map(to_packed, arrays)))
        except ChildError as error:
            raise ModelError(
                f"PyTorch cannot run {self._label} on a sample: {_reason(error)}. Check the samples."
            ) from error


def _reason(error: ChildError) -> str:
    text = str(error).strip()
    # MLIR's own message stands between a location and the op's whole text.
    match = re.search(r"error: (.+?)(: %|$)", text, re.MULTILINE)
    return short_reason(match[1] if match else text.partition("\n")[0])
