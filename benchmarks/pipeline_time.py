"""`dvc repro` with the default settings: cold against what a team would run instead, after an edit, and unchanged."""

import functools
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.corpus import MINILM, MOBILENET_V2, Model, corpus
from benchmarks.hub import MINILM_REPOSITORY, torch_python
from benchmarks.line import Line
from benchmarks.projects import PEER_SCRIPTS, call, project_for, set_params
from benchmarks.timing import seconds, side_by_side
from litepick.core import layout
from litepick.records.source import Source


class ColdRun(NamedTuple):
    project: Path
    seconds: float
    peer_seconds: float


def run(work: Path) -> Iterator[Line]:
    models = corpus(work.parent)
    if MOBILENET_V2 in models:
        project, cold, plain = cold_run(models[MOBILENET_V2](), work.parent)
        yield Line.ratio("A cold run on MobileNetV2 against the plain script", cold, plain, "s", at_most=1)
        dvc, edited = partial(call, project, "dvc"), []
        for budget in (1000, 2000, 3000):
            set_params(project, policy="sufficient", overrides=[f"policy.budget_ms={budget}"])
            edited.append(seconds(partial(dvc, "repro")))
        yield Line.ratio("A run after a policy edit against the cold run", median(edited), cold, "s", at_most=0.08)
        set_params(project, policy="fastest", overrides=[])  # the first turn below brings back the default choice
        unchanged, status = side_by_side(3, partial(dvc, "repro"), partial(dvc, "status"))
        yield Line.ratio("A run with nothing changed against `dvc status`", unchanged, status, "s", at_most=2)
    if MINILM in models:
        _, cold, alone = cold_run(models[MINILM](), work.parent)
        yield Line.ratio("A cold run on MiniLM against converting it alone", cold, alone, "s", at_most=3)


@functools.cache
def cold_run(model: Model, root: Path) -> ColdRun:
    """Both sides start with their libraries in the file cache."""
    folder = root / "cold" / model.name
    project = project_for(model, folder / "project")
    call(folder, sys.executable, "-c", "import tensorflow, coremltools, mlflow")
    if model.python:
        call(folder, torch_python(), "-c", "import litert_torch")
    cold = seconds(partial(call, project, "dvc", "repro"))
    peer: list[str | Path]
    if model.python:
        peer = [torch_python(), PEER_SCRIPTS / "convert_alone.py", MINILM_REPOSITORY, str(model.samples), "a.tflite"]
    else:
        source = Source.read(layout.SourceFolder(project / layout.SOURCE).record)
        rows = source.main_entry_point.samples.calibration_rows
        peer = [sys.executable, PEER_SCRIPTS / "plain_script.py", model.path, str(model.samples), str(rows)]
    return ColdRun(project, cold, seconds(partial(call, folder, *peer)))
