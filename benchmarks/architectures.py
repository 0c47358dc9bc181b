"""Takes widely used architectures of timm and transformers through conversion, rewriting and Core ML.

`python -m benchmarks.architectures [NAME ...]` prints a row for each as it finishes, and then the totals. The names are
those in architecture_list.py, and by default all are run.
"""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.architecture_list import ARCHITECTURES
from benchmarks.hub import torch_python
from benchmarks.line import Line
from benchmarks.projects import PEER_SCRIPTS
from litepick.accuracy.gate import Gate
from litepick.backends.predict import Prediction, predict, rules_for
from litepick.config.accuracy import AccuracySettings
from litepick.config.coreml import CoreMlSettings
from litepick.config.detector import DetectorSettings
from litepick.config.model import ModelSettings
from litepick.config.runtime import RuntimeSettings
from litepick.config.samples import SampleSettings
from litepick.core.errors import LitepickError, suggest
from litepick.core.layout import ArtifactFolder, SourceFolder
from litepick.core.lifetime import signal_when_parent_dies
from litepick.core.wording import percent
from litepick.core.worker import Worker
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Row, Rows
from litepick.stages.convert import prepare_source
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.variants.coreml.build import CoreMl
from litepick.variants.coreml.evaluate import load_runner
from litepick.variants.coreml.saved import Saved, run_as_source
from litepick.variants.parents import ACCELERATED, REWRITTEN, Parent
from litepick.variants.rewriting import rewrite_source

_MAX_ERROR = 1e-3  # as a share of an output's largest value
_MIN_GPU_SHARE = 0.9
_TIMEOUT_S = 1800
_COREML_VARIANT = "mlmodel"  # the default
# These modules start a worker that keeps nothing between calls, so the sweep lends them one that has done its imports.
_WORKER_USERS = ("litepick.stages.convert", "litepick.variants.rewriting", "litepick.variants.coreml.build")
_TORCH_ENVIRONMENT = {
    "PYTHONPATH": str(Path(__file__).parents[1]),
    "PYTHONSAFEPATH": "1",
    "PYTHONHASHSEED": "0",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",  # a process that has started threads cannot be forked safely
}


@dataclass
class Result:
    name: str
    converts: bool = False  # litepick accepts its float files, and they agree with PyTorch on inputs that it never saw
    gpu_share: float = 0  # of the compute, in the best float graph
    has_coreml: bool = False
    is_silently_wrong: bool = False  # litepick accepts a file that does not agree with PyTorch
    causes: list[str] = field(default_factory=list)

    def row(self) -> str:
        converts, has_coreml = ("yes" if flag else "**no**" for flag in (self.converts, self.has_coreml))
        causes = " ".join("; ".join(self.causes).replace("|", "/").split())
        return f"| `{self.name}` | {converts} | {percent(self.gpu_share)} | {has_coreml} | {causes} |"


def run(work: Path) -> list[Line]:
    return totals(list(sweep(list(ARCHITECTURES), work)))


def totals(results: list[Result]) -> list[Line]:
    def line(what: str, min_share: float, passes: Callable[[Result], bool]) -> Line:
        failing = [result.name for result in results if not passes(result)]
        count = len(results) - len(failing)
        measured = f"{count} of {len(results)}" + (f"; not {', '.join(failing)}" if failing else "")
        return Line(f"Architectures {what}", f"{min_share:.0%}", measured, count >= min_share * len(results))

    wrong = [result.name for result in results if result.is_silently_wrong]
    return [
        line("that convert rightly", 0.9, lambda result: result.converts),
        line("with 90% of their compute on the GPU", 0.85, lambda result: result.gpu_share >= _MIN_GPU_SHARE),
        line("that get a checked Core ML file", 0.85, lambda result: result.has_coreml),
        Line("Architectures with a wrong file that litepick accepts", "none", ", ".join(wrong) or "none", not wrong),
    ]


def sweep(names: Sequence[str], work: Path) -> Iterator[Result]:
    with _saved_models(names, work) as python, Worker(_TIMEOUT_S) as worker, ExitStack() as patches:
        for module in _WORKER_USERS:
            patches.enter_context(mock.patch(f"{module}.Worker", lambda *_: nullcontext(worker)))
        for name in names:
            result = Result(name)
            try:
                with redirect_stdout(sys.stderr):
                    _measure(result, work / name, python)
            except LitepickError as error:
                result.causes.append(str(error))
            yield result


@contextmanager
def _saved_models(names: Sequence[str], work: Path) -> Iterator[Path]:
    """Saves the models in `work`, and yields a value for `model.python` that starts PyTorch at once."""
    python = work / "python"
    command = [sys.executable, "-I", str(PEER_SCRIPTS / "forked_python.py"), str(work / "socket")]
    python.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    python.chmod(0o755)
    with subprocess.Popen(
        [torch_python(), PEER_SCRIPTS / "save_architectures.py", work, *names],
        env=os.environ | _TORCH_ENVIRONMENT,
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=signal_when_parent_dies,
    ) as server:
        try:
            if "ready\n" not in (server.stdout or ()):
                raise ChildProcessError("The models could not be saved. PyTorch's error is above.")
            yield python
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def _measure(result: Result, folder: Path, python: Path) -> None:
    """Runs the `convert` and `coreml` stages and the accuracy gate, and records the outcome in `result`."""
    model = ModelSettings(
        path=str(folder / "model"),
        samples=str(folder / "samples.npz"),
        python=str(python),
        timeout_s=_TIMEOUT_S,
        detector=DetectorSettings(form="raw"),  # so that a detector's outputs can be compared with PyTorch's
    )
    built = SourceFolder(folder / "source")
    prepare_source(model, SampleSettings(), built)
    prepared = PreparedSource(rewrite_source(built, RuntimeSettings().oldest, _TIMEOUT_S), built)
    entry_point = prepared.source.main_entry_point
    gate = Gate.read(prepared, entry_point, AccuracySettings())
    result.causes += filter(None, [entry_point.conversion_fault])
    result.causes += [warning for warning in prepared.source.warnings if warning.startswith("A rewritten graph")]

    converted = Parent.converted(prepared)
    graphs = [Parent.rewritten(prepared, REWRITTEN) or converted, Parent.rewritten(prepared, ACCELERATED)]
    right_files = []
    for parent in filter(None, graphs):
        session = Session(parent.model, entry_point.signature)
        verdict = gate.judge_model(session, "fp32")
        if verdict.status != "passed":
            result.causes.append(f"the {parent.name} graph is refused: {verdict.detail}")
        elif _agrees_with_pytorch(result, f"the {parent.name} graph", session.run, folder):
            right_files.append(parent.model)
    result.converts = bool(right_files) and not result.is_silently_wrong
    if right_files:
        _predict_gpu(result, right_files)

    builder = CoreMl({_COREML_VARIANT: CoreMlSettings()}, _TIMEOUT_S)
    (artifact,) = builder.apply(converted, prepared, folder / "coreml")
    files = ArtifactFolder(folder / "coreml" / _COREML_VARIANT)
    if artifact.file is None or not files.outputs.exists():
        result.causes.append(f"Core ML: {artifact.reason or artifact.unchecked_because}")
    elif (verdict := gate.judge_outputs(Rows(files.outputs), "fp32")).status != "passed":
        result.causes.append(f"the Core ML file is refused: {verdict.detail}")
    else:
        runner, saved = (
            load_runner(files.root / artifact.file),
            Saved(artifact.inputs, artifact.outputs, "fp32", "", []),
        )
        result.has_coreml = _agrees_with_pytorch(
            result, "the Core ML file", lambda row: run_as_source(runner, saved, entry_point, row), folder
        )


def _agrees_with_pytorch(result: Result, what: str, run_file: Callable[[Row], Row], folder: Path) -> bool:
    """Runs a file that litepick accepted on the inputs that litepick never saw, and records any difference."""
    unseen, answers = np.load(folder / "unseen.npz"), np.load(folder / "answers.npz")
    rows = [dict(zip(unseen, arrays, strict=True)) for arrays in zip(*map(_as_rows, unseen.values()), strict=True)]
    outputs = list(map(run_file, rows))
    for name in outputs[0]:
        actual, expected = np.concatenate([output[name] for output in outputs]), answers[name]
        error = np.abs(actual - expected).max() / np.abs(expected).max()
        if not error <= _MAX_ERROR:
            result.is_silently_wrong = True
            result.causes.append(f"**{what} is accepted, but {name!r} is off by {error:.2g} of its largest value**")
            return False
    return True


def _as_rows(batch: np.ndarray) -> np.ndarray:
    """Gives each sample a batch of 1, and the type that it has in a converted file."""
    return batch[:, None].astype("int32" if batch.dtype == "int64" else batch.dtype)


def _predict_gpu(result: Result, files: list[Path]) -> None:
    def share(file: Path) -> float:
        coverage = predict(read_graph(file), "gpu")
        return 0 if coverage.expected_to_fail else coverage.compute_share or 0

    best = max(files, key=share)
    result.gpu_share = share(best)
    if result.gpu_share < _MIN_GPU_SHARE:
        prediction = Prediction(read_graph(best), rules_for("gpu"), None)
        refused = {prediction.subgraph.nodes[index].op for index in prediction.refusals[prediction.subgraph.index]}
        failure = prediction.coverage.warnings[0] if prediction.coverage.expected_to_fail else None
        result.causes.append(failure or f"the GPU refuses some of its {', '.join(sorted(refused))} nodes")
    elif share(files[0]) < _MIN_GPU_SHARE:
        result.causes.append("the GPU needs the second graph, `accelerated`")


def main(names: list[str]) -> int:
    for name in set(names) - ARCHITECTURES.keys():
        sys.exit(f"There is no architecture {name!r}. {suggest(name, ARCHITECTURES)}")
    print("| Architecture | Converts | Compute on the GPU | Core ML | Cause |\n|---|---|---|---|---|", flush=True)
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for result in sweep(list(dict.fromkeys(names or ARCHITECTURES)), Path(scratch)):
            print(result.row(), flush=True)
            results.append(result)
    lines = totals(results)
    print(*(f"\n{line.what}: {line.measured} (target: {line.target})" for line in lines), sep="")
    return 0 if all(line.met for line in lines) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
