"""Counts the instructions that Android's file takes on an emulated Cortex-A76, against the files of the usual tools.

Nothing is timed, so the host's speed plays no part. Each model's own counts go to standard error.
LITEPICK_BENCHMARK_MODELS=digits,minilm takes a part of the corpus.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from benchmarks.corpus import Model, corpus
from benchmarks.line import Line, worst
from benchmarks.projects import call, project_for
from benchmarks.stock_recipes import FLOAT, peers_of
from litepick.accuracy.deviation import deviation
from litepick.core import layout
from litepick.core.worker import Worker
from litepick.records.check import Check
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Row, Rows
from litepick.records.selection import Selection
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session, quantize
from tests.support.arm import instructions
from tests.support.other_releases import Job, run_jobs
from tests.support.rigs import RIGS

_REPOSITORY = Path(__file__).parents[1]
_APP_RUNTIMES = ("litert-1.4", "tensorflow-2.17")
_MAX_DEVIATION = 0.2  # from this machine's answers. Kernels that merely round in another way stay far below it.


class _Counts(NamedTuple):
    model: Model
    shipped: int
    float_file: int
    best_peer: int


def run(work: Path) -> Iterator[Line]:
    call(_REPOSITORY, "bash", ".ci/rigs/arm/install.sh")
    call(_REPOSITORY, "bash", ".ci/rigs/runtimes.sh", "--collect-only", "-q")
    # One model is built while the one before it is counted.
    with ThreadPoolExecutor(1) as pool, Worker(600) as worker:
        built = pool.map(partial(_build, work), corpus(work.parent).values())
        counts = [_count(model, project, worker) for model, project in built]

    gains = {each.model.name: each.float_file / each.shipped for each in counts if each.model.samples}
    mean, least = geometric_mean(gains.values()), min(gains, key=gains.__getitem__)
    yield Line(
        "Instructions on a Cortex-A76: Android's file against the float one, over models with real samples",
        "2.5 times fewer, in geometric mean",
        f"{mean:.2f} times fewer over {len(gains)} models; least {gains[least]:.2f}, on {least}",
        mean >= 2.5,
    )
    ratios = {each.model.name: each.shipped / each.best_peer for each in counts}
    mean = 1 / geometric_mean(ratios.values())
    yield Line(
        "The same against the best peer file that passes the gate and is right on both apps' runtimes",
        "never above 1.1; 1.3 times fewer in geometric mean",
        f"{mean:.2f} times fewer over {len(ratios)} models; {worst(ratios, 1.1)}",
        mean >= 1.3 and max(ratios.values()) <= 1.1,
    )


def _build(work: Path, make: Callable[[], Model]) -> tuple[Model, Path]:
    model = make()
    project = project_for(model, work / model.name, coreml=[], targets=[], platforms=["android"])
    call(project, "dvc", "repro", "select")
    return model, project


def _count(model: Model, project: Path, worker: Worker) -> _Counts:
    source = layout.SourceFolder(project / layout.SOURCE)
    prepared = PreparedSource.read(source)
    entry_point = prepared.source.main_entry_point
    row = Rows(prepared.folder_of(entry_point).evaluation)[0]

    def count(name: str, file: Path) -> int:
        signature, inputs = _fed(file, entry_point.signature, row)
        total: int = instructions(file, signature, "a76", row=inputs)
        print(f"{model.name} {name}: {total / 1e6:.3f} million instructions", file=sys.stderr)
        return total

    shipped = Selection.read(project / layout.SELECTION).plans["android"].chain[0].artifact
    shipped_file = project / str(Check.read(project / layout.CHECK).variants[shipped].path)
    peers = peers_of(model, source, project / "peers", worker)
    passing = {name: peer.file for name, peer in peers.items() if name != FLOAT and peer.accuracy.status == "passed"}
    right = worker.call(_right_on_the_apps_runtimes, passing, entry_point.signature, row)
    by_peer = {name: count(name, peers[name].file) for name in (FLOAT, *right)}
    return _Counts(model, count(f"shipped {shipped}", shipped_file), by_peer[FLOAT], min(by_peer.values()))


def _right_on_the_apps_runtimes(files: dict[str, Path], source_signature: str, row: Row) -> list[str]:
    """Returns the names of the files that give this machine's answer to the row on both runtimes, with XNNPACK."""
    jobs, expected = [], []
    for file in files.values():
        signature, inputs = _fed(file, source_signature, row)
        jobs.append(Job(file, [inputs], signature=signature))
        expected.append(Session(file, signature).run_raw(inputs))
    wrong = set()
    for runtime in _APP_RUNTIMES if jobs else ():
        answers = run_jobs([RIGS / runtime / "bin/python"], jobs)
        for name, answer, ours in zip(files, answers, expected, strict=True):
            if isinstance(answer, str) or not all(_is_near(answer[0][key], values) for key, values in ours.items()):
                wrong.add(name)
    return [name for name in files if name not in wrong]


def _is_near(actual: np.ndarray, expected: np.ndarray) -> bool:
    error, magnitude, _ = deviation(actual, expected, "l2")
    return error <= _MAX_DEVIATION * magnitude


def _fed(file: Path, source_signature: str, row: Row) -> tuple[str, Row]:
    """Returns the file's signature, and the row in its types. A peer may have renamed a model's only input."""
    signatures = read_graph(file).signatures
    signature = signatures.get(source_signature) or next(iter(signatures.values()))
    values = row if row.keys() == signature.inputs.keys() else dict(zip(signature.inputs, row.values(), strict=True))
    inputs = signature.inputs.items()
    return signature.key, {
        name: quantize(values[name], each.dtype, each.scale, each.zero_point) for name, each in inputs
    }
