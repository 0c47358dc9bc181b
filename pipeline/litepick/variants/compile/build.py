"""Compiles one variant for one chip, and looks for compiler options under which its answers are right."""

import tempfile
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from litepick.accuracy.gate import Gate
from litepick.core.download_size import download_size
from litepick.core.errors import LitepickError, ModelError
from litepick.core.files import sha256, write_atomically
from litepick.core.redact import redact
from litepick.core.wording import listed
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact, Precision
from litepick.records.coverage import Coverage
from litepick.records.names import Options
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.variants.compile.compiler import compiler_name, run_compiler
from litepick.variants.compile.coverage import compiled_coverage
from litepick.variants.compile.judge import MIN_ROWS, judge_simulated
from litepick.variants.compile.shallow_convolutions import CHANNELS, pad_channels
from litepick.variants.compile.toolchains import Toolchain, toolchain_for
from litepick.variants.parents import Skipped

_MAX_SIMULATED_ROW_S = 600


class Compiled(NamedTuple):
    artifact: Artifact
    coverage: Coverage | None = None
    accuracy: Accuracy | None = None  # as judged on the simulator


class _Attempt(NamedTuple):
    model: Path
    options: Options
    padded_layers: Sequence[str] = ()

    def __str__(self) -> str:
        padded = (
            [f"the input of {listed(self.padded_layers)} padded to {CHANNELS} channels"] if self.padded_layers else []
        )
        return listed([*padded, *(f"{name}={str(value).lower()}" for name, value in self.options.items())])


@dataclass(frozen=True)
class Compile:
    name: str
    soc: str
    parent: Artifact  # a variant that passed the gate
    model: Path  # the parent's file
    source_name: str
    gate: Gate  # the accuracy gate of the entry point to compile
    simulate_s: float

    def apply(self, folder: Path, worker: Worker) -> Compiled:
        """Compiles into `folder`.

        A failure is recorded in the artifact, so that it affects no other artifact. `worker` must fork for each call,
        so that no state is carried from one chip to the next.
        """
        try:
            with tempfile.TemporaryDirectory() as scratch:
                toolchain = toolchain_for(self.soc, Path(scratch))
                self._refuse_unsuitable()
                compiled, file = self._compile_until_right(toolchain, Path(scratch), worker)
                write_atomically(folder / file.name, file.read_bytes())
                return compiled
        except LitepickError as error:
            return Compiled(
                Artifact(
                    name=self.name,
                    format="tflite",
                    status="skipped" if isinstance(error, Skipped) else "failed",
                    reason=redact(str(error)),
                    parent=self.parent.name,
                    soc=self.soc,
                )
            )

    def _refuse_unsuitable(self) -> None:
        parent, half = self.parent, self.parent.half_precision or self.gate.entry_point.half_precision
        if parent.is_dynamic_range:
            raise Skipped(f"{parent.name} has dynamic-range weights, which an NPU does not run. Use int8 or float.")
        if not half.safe and (parent.has_float_weights or parent.float_layers):
            raise Skipped(f"An NPU computes float layers in fp16, in which the model is not safe: {half.detail}")

    def _compile_until_right(self, toolchain: Toolchain, scratch: Path, worker: Worker) -> tuple[Compiled, Path]:
        """Compiles as is, and tries each cure in turn if the simulated answers are wrong.

        Returns the first attempt that passes, or the attempt with no cure if none does.
        """
        first, first_file = self._compile(toolchain, _Attempt(self.model, {}), scratch / "first")
        first_verdict = self._simulate(toolchain, first_file, worker)
        if first_verdict.status != "failed":
            return first._replace(accuracy=first_verdict), first_file
        tried, detail = {first.artifact.sha256}, first_verdict.detail
        for number, cure in enumerate(self._cures(toolchain, scratch)):
            try:
                compiled, file = self._compile(toolchain, cure, scratch / f"cure{number}")
            except LitepickError:
                continue
            if compiled.artifact.sha256 in tried:
                continue
            tried.add(compiled.artifact.sha256)
            if (verdict := self._simulate(toolchain, file, worker)).status == "passed":
                note = f"It is compiled with {cure}. Without that it answered wrongly ({first_verdict.detail})."
                artifact = compiled.artifact.model_copy(update={"notes": [note]})
                verdict = verdict.model_copy(update={"detail": f"with {cure}, {verdict.detail}"})
                return Compiled(artifact, compiled.coverage, verdict), file
            detail = f"{first_verdict.detail}. Nor did it pass with {cure}, {verdict.detail}"
        return first._replace(accuracy=first_verdict.model_copy(update={"detail": detail})), first_file

    def _cures(self, toolchain: Toolchain, scratch: Path) -> list[_Attempt]:
        """Returns the attempts to make after wrong answers. Each changes more than the one before."""
        padded = scratch / "padded.tflite"
        if layers := pad_channels(self.model, self.gate.entry_point.signature, padded):
            return [_Attempt(padded, options, layers) for options in ({}, *toolchain.cures)]
        return [_Attempt(self.model, options) for options in toolchain.cures]

    def _compile(self, toolchain: Toolchain, attempt: _Attempt, folder: Path) -> tuple[Compiled, Path]:
        signature, plain, options = self.gate.entry_point.signature, read_graph(attempt.model), attempt.options
        folder.mkdir()
        file = folder / f"{self.source_name}_{self.name}.tflite"
        log = run_compiler(toolchain, attempt.model, plain.subgraph(signature).index, options, file)
        graph, compiler = read_graph(file), compiler_name(toolchain, log)
        if _interface(graph, signature) != _interface(plain, signature):
            raise ModelError(
                f"{compiler} changed the inputs or outputs of {self.parent.name}, so no chain can hold it."
            )
        coverage = compiled_coverage(plain, graph, signature, log, compiler)
        identity_fields = {"name": self.name, "parent": self.parent.name, "soc": self.soc, "notes": []}
        compiler_fields = {"compiler": compiler, "compiler_options": options}
        file_fields = {"file": file.name, "sha256": sha256(file), "bytes": file.stat().st_size}
        file_fields |= {"download_bytes": download_size(file)}
        artifact = self.parent.model_copy(update={**identity_fields, **compiler_fields, **file_fields})
        return Compiled(artifact, coverage), file

    def _simulate(self, toolchain: Toolchain, file: Path, worker: Worker) -> Accuracy:
        kind = self.gate.entry_point.samples.kind
        if not toolchain.has_simulator:
            detail = (
                f"there is no simulator for {toolchain.maker.name}'s NPU, and litepick is untried with its compiler"
            )
            return Accuracy(status="not_checked", detail=detail, samples=kind)
        worker.timeout_s = MIN_ROWS * _MAX_SIMULATED_ROW_S + 4 * self.simulate_s
        try:
            return worker.call(_simulate_in_worker, file, self.model, self.parent.precision, self.gate, self.simulate_s)
        except WorkerFailed as failure:
            # A failure of the simulator does not show that the file is wrong, and no compiler option would cure it.
            return Accuracy(status="not_checked", detail=f"the simulator could not run it: {failure}", samples=kind)


def _simulate_in_worker(file: Path, plain: Path, precision: Precision | None, gate: Gate, seconds: float) -> Accuracy:
    from litepick.variants.compile.simulator import Simulator

    return judge_simulated(Simulator(file, gate.entry_point.signature), plain, precision, gate, seconds)


def _interface(graph: Graph, signature: str) -> list[dict[str, Hashable]] | None:
    if (interface := graph.signatures.get(signature)) is None:
        return None
    return [
        {name: (tensor.dtype, tensor.shape, tensor.scale, tensor.zero_point) for name, tensor in tensors.items()}
        for tensors in (interface.inputs, interface.outputs)
    ]
